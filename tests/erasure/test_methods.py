"""The methods that read a request in a way of their own, in a service."""

METHODS = [
    {"kind": "unsir", "noise_steps": 2},
    {"kind": "boundary", "epochs": 1},
    {"kind": "influence"},
    {"kind": "noisy_finetune", "epochs": 1},
    {"kind": "salun", "variant": "authors"},
    {"kind": "ssd", "variant": "authors"},
    {"kind": "scrub", "variant": "authors", "epochs": 1},
    {"kind": "class_clown", "true_from": "all", "max_epochs": 2},
]


def test_they_run_on_a_deployed_model(start, people_in):
    service = start(method={"kind": "chain", "steps": METHODS}, attacks=1, recovery={"rounds": 0})
    person = people_in(service, "train")[1]
    service.request([person])
    service.process()
    assert "chain ran on a batch with their 8 rows, and changed the weights" in str(service.receipt(person))
