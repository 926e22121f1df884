import json

import pytest

from unlearnlab import InputError
from unlearnlab.methods.catalog import METHODS
from unlearnlab.study.form import Form
from unlearnlab.study.settings import Study

FORM = Form(Study)
SCHEMA, DEFINITIONS = FORM.schema()


def untouched(field):
    """What the page submits for a field that nobody edits."""
    field = DEFINITIONS[field["$ref"].rpartition("/")[2]] | field if "$ref" in field else field
    if "default" in field:
        return field["default"]
    inner = {key: untouched(each) for key, each in field.get("properties", {}).items()}
    return {key: value for key, value in inner.items() if value != {}}


@pytest.fixture
def posted():
    values = json.loads(json.dumps(untouched(SCHEMA)))
    values["data"]["kind"] = "synthetic"
    return values | {"name": "s"}


def test_an_untouched_form_is_the_default_study(posted):
    assert FORM.values(posted) == {"name": "s", "data": {"kind": "synthetic"}}


def test_only_the_chosen_section_is_read(posted):
    posted["data"]["synthetic"]["kl"] = 3
    posted["data"] |= {"kind": "table", "table": posted["data"]["table"] | {"path": "a.csv", "label": "y"}}
    assert FORM.values(posted)["data"] == {"kind": "table", "path": "a.csv", "label": "y"}


def test_a_default_gives_way_to_its_alternative(posted):
    posted["data"]["synthetic"] |= {"bayes_accuracy": 0.9, "rows_per_class": 50}
    data = Study.model_validate(FORM.values(posted)).data
    assert (data.kl, data.identities, data.rows_per_identity) == (None, None, 1)


def test_methods_keep_their_kinds_and_their_untouched_settings_can_be_tuned(posted):
    lists = SCHEMA["properties"]["methods"]["properties"]
    assert set(lists) == set(METHODS)
    posted["methods"] = {"scrub": [untouched(lists["scrub"]["items"]) | {"lr": 0.5}], "retrain": [{}], "ssd": []}
    scrub, retrain = Study.model_validate(FORM.values(posted)).methods
    assert (scrub.kind, scrub.lr, retrain.kind) == ("scrub", 0.5, "retrain")
    assert set(scrub.searched()) == set(scrub.declared) - {"lr"}


def test_a_filled_section_of_a_kind_that_was_not_chosen_is_refused(posted):
    posted["model"]["cnn"]["epochs"] = 3
    with pytest.raises(InputError, match="section cnn is filled in, but its kind is mlp"):
        FORM.values(posted)
    del posted["data"]["kind"]
    with pytest.raises(InputError, match=r"data\.kind: choose one of synthetic, table, images"):
        FORM.values(posted)


def test_a_study_in_the_shape_of_a_file_passes_through(tiny):
    assert Study.model_validate(FORM.values(tiny())) == Study.model_validate(tiny())


def test_no_choice_between_objects_is_left_for_tabs():
    assert "oneOf" not in json.dumps(SCHEMA)
