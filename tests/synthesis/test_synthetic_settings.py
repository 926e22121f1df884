"""What the settings accept, refuse and hash."""

import json

import pytest
from pydantic import ValidationError

from unlearnlab import synthesis
from unlearnlab._settings import Settings
from unlearnlab.synthesis.settings import SyntheticData

REGION = {"name": "region", "kind": "categorical", "values": ["north", "south"]}
FAVORED = {**REGION, "favored": [{"label": 0, "value": "south"}]}
MEAN = {"column": "x0", "value": 1}
VARIANCE = {"columns": ["x0", "x0"], "value": 1}


@pytest.mark.parametrize("exclude_unset", [False, True])
@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"bayes_accuracy": 0.9, "priors": [5, 3, 2]},
        {"classes": 2, "kl": [[0, 2], [3, 0]]},
        {"rows_per_class": [1, 2, 3]},
        {"identities_per_class": 4, "rows_per_identity": [2, 9]},
        {"attributes": [{"center": [1, 2, 3]}, FAVORED], "constraints": {"covariances": [VARIANCE]}},
    ],
)
def test_a_dump_validates_back(keys, exclude_unset):
    spec = SyntheticData(**keys)
    text = json.dumps(spec.model_dump(mode="json", exclude_unset=exclude_unset))
    assert SyntheticData.model_validate(json.loads(text)) == spec


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"kl": 3, "bayes_accuracy": 0.9}, "either kl or bayes_accuracy"),
        ({"kl": None}, "either kl or bayes_accuracy"),
        ({"kl": 0}, "out of range"),
        ({"kl": float("nan")}, "finite"),
        ({"kl": [[0, 1], [1, 0]]}, "3 × 3"),
        ({"classes": 2, "kl": [[1, 1], [1, 0]]}, "diagonal"),
        ({"classes": 2, "kl": [[0, 1], [2, 0]], "covariance": "shared"}, "symmetric"),
        ({"bayes_accuracy": 0.7, "priors": [8, 1, 1]}, "scores 0.8"),
        ({"priors": [1, 2]}, "2 entries for 3 classes"),
        ({"priors": [1, 2, 3], "rows_per_class": 5}, "remove priors"),
        ({"rows_per_class": 5, "identities_per_class": 5}, "given together"),
        ({"identities": []}, "no identities"),
        ({"rows_per_class": 5, "rows_per_identity": 3}, "remove rows_per_identity"),
        ({"rows_per_identity": [9, 2]}, "backwards"),
        ({"rows_per_identity": 10**9}, "use fewer"),
        ({"attributes": []}, "0 latent columns"),
        ({"attributes": [{"count": 256}, {}]}, "257 latent columns"),
        ({"attributes": [{"count": 200}], "classes": 50}, "fewer classes or attributes"),
        ({"attributes": [{"name": "Label"}]}, "'label' is used twice"),
        ({"attributes": [{"name": "x1"}, {}]}, "'x1' is used twice"),
        ({"attributes": [{"name": "region=north"}, REGION]}, "used twice"),
        ({"attributes": [{"kind": "ordinal"}]}, "needs bins"),
        ({"attributes": [{"values": 3}]}, "set kind: categorical"),
        ({"attributes": [{"center": [1, 2]}]}, "2 centers for 3 classes"),
        ({"attributes": [{**REGION, "center": 1}]}, "use favored"),
        ({"attributes": [{**REGION, "values": ["a", "a"]}]}, "each once"),
        ({"attributes": [{**REGION, "favored": [{"label": 0, "value": "west"}]}]}, "north, south"),
        ({"attributes": [{**REGION, "favored": [{"label": 3, "value": "north"}]}]}, "labels 0 to 2"),
        ({"constraints": {"means": [{**MEAN, "column": "height"}]}}, "one of x0, x1"),
        ({"constraints": {"means": [{**MEAN, "label": 3}]}}, "labels 0 to 2"),
        ({"constraints": {"means": [MEAN, {**MEAN, "label": 1}]}}, "x0 in class 1 twice"),
        ({"constraints": {"covariances": [{**VARIANCE, "value": 0}]}}, "variance of x0"),
        ({"constraints": {"covariances": [{**VARIANCE, "label": 0}]}, "covariance": "shared"}, "the label"),
        (
            {"attributes": [FAVORED], "constraints": {"means": [{**MEAN, "column": "region=north"}]}},
            "keep one",
        ),
    ],
)
def test_bad_settings_are_refused_with_the_cause(keys, message):
    with pytest.raises(ValidationError, match=message):
        SyntheticData(**keys)


@pytest.mark.parametrize(
    ("keys", "refits"),
    [
        ({"identities": [{"temperature": 2, "count": 7}], "rows_per_identity": [1, 5]}, False),
        ({"identities_per_class": 9, "variance_ratio": 3, "fixed_dataset": False}, False),
        ({"attributes": [{"count": 6}], "priors": [2, 2, 2]}, False),
        ({"rows_per_class": [1, 2, 3]}, True),
        ({"priors": [1, 2, 3]}, True),
        ({"kl": 3}, True),
        ({"bayes_accuracy": 0.9}, True),
        ({"classes": 4}, True),
        ({"covariance": "shared"}, True),
        ({"attributes": [{"count": 6, "center": 1}]}, True),
        ({"constraints": {"means": [MEAN]}}, True),
    ],
)
def test_fit_settings_change_only_with_what_the_fit_reads(keys, refits):
    changed, default = (json.dumps(spec.fit_settings()) for spec in (SyntheticData(**keys), SyntheticData()))
    assert (changed != default) == refits


def test_every_key_is_described():
    exported = [getattr(synthesis, name) for name in synthesis.__all__]
    fields = [item for model in exported if issubclass(model, Settings) for item in model.model_fields.items()]
    assert [name for name, field in fields if not field.description] == []
