"""Whole runs, against real Prefect servers and MLflow."""

import httpx

import unlearnlab


def numbers(metrics):
    return [row for row in metrics.to_pylist() if row["metric"] != "seconds"]


def test_caching_and_repair(api, tiny, made, computed, tmp_path):
    study = tiny()
    assert unlearnlab.dry_run(study, home=tmp_path).to_pylist()[3] == {"stage": "train", "to_compute": 4, "cached": 0}
    assert not list(tmp_path.iterdir())
    first = unlearnlab.run(study, home=tmp_path)
    counts = {"fit": 1, "sample": 1, "split": 2, "train": 4, "unlearn": 2, "observe": 6, "attack": 6}
    assert made(first.stages) == counts
    assert numbers(first.metrics) == numbers(computed(study, tmp_path / "plain").tables["metrics"])
    assert "finetune" in first.report.read_text() and str(first.report) in repr(first)

    second = unlearnlab.run(study, home=tmp_path)
    assert made(second.stages) == {} and second.metrics == first.metrics
    assert sum(unlearnlab.dry_run(study, home=tmp_path)["to_compute"].to_pylist()) == 0

    min(tmp_path.glob("store/train/*weights*")).unlink()
    for path in (min(tmp_path.glob("store/sample/*.parquet")), min(tmp_path.glob("store/unlearn/*.json"))):
        path.write_bytes(path.read_bytes()[:100])
    repaired = unlearnlab.run(study, home=tmp_path)
    assert made(repaired.stages) == {"sample": 1, "train": 1, "unlearn": 1}
    assert numbers(repaired.metrics) == numbers(first.metrics)


def test_a_file_altered_at_its_own_size_is_a_miss_once_it_is_read(tiny, made, computed, tmp_path):
    more = tiny(methods=["finetune", "neggrad"])
    expected = numbers(computed(more, tmp_path / "plain").tables["metrics"])
    computed(tiny(), tmp_path)
    for path in tmp_path.glob("store/train/*weights*"):
        path.write_bytes(path.read_bytes()[:-4] + b"oops")
    assert made(computed(tiny(), tmp_path)) == {}  # which reads no weights
    repaired = computed(more, tmp_path)
    assert made(repaired)["train"] == 4 and not repaired.rows("failures")
    assert numbers(repaired.tables["metrics"]) == expected


def test_the_embedded_server_wants_its_password_and_serves_no_other_origin(api):
    assert httpx.post(f"{api.base_url}flows/filter", trust_env=False).status_code == 401
    assert api.base_url.host == "127.0.0.1"
    reply = api.post("/flows/filter", json={}, headers={"Origin": "http://other.test"})
    assert "access-control-allow-origin" not in reply.headers
