"""What the form offers, and how its values are read. tests/services/test_serve_forms.py uses it in a browser."""

import json

import pytest

from unlearnlab import InputError, presets
from unlearnlab.methods.catalog import METHODS
from unlearnlab.study import document
from unlearnlab.study.form import Form
from unlearnlab.study.settings import Study
from unlearnlab.synthesis.settings import SyntheticData

FORM = Form(Study)
SCHEMA = FORM.schema()
WHOLE = ("data", "model", "methods", "attacks", "metrics")


def tab(key, title):
    return next(each for each in SCHEMA["properties"][key]["anyOf"] if each["title"] == title)


def untouched(field):
    """What the page submits for a field that nobody edits."""
    if "properties" not in field or field.get("default"):
        return field.get("default", {})
    inner = {key: untouched(each) for key, each in field["properties"].items()}
    return {key: value for key, value in inner.items() if value != {}}


def read(**posted):
    return FORM.values(untouched(SCHEMA) | posted)


def keys_of(field, definitions, path=()):
    """Every key of pydantic's schema, with a kind as one more step of its path."""
    field = definitions[field["$ref"].rpartition("/")[2]] if "$ref" in field else field
    kind = field.get("properties", {}).get("kind", {}).get("const")
    path += (kind,) if kind and path else ()
    yield path
    for key, each in field.get("properties", {}).items():
        if not (kind and key == "kind"):
            yield from keys_of(each, definitions, (*path, key))
    inner = [field.get("items"), field.get("additionalProperties"), *field.get("anyOf", ()), *field.get("oneOf", ())]
    for each in filter(None, inner):
        yield from keys_of(each, definitions, path) if each is not True else ()


def inputs_of(field, path=()):
    """The paths at which Prefect's form draws an input. A JSON box ends in `...`, as it takes any key below it."""
    assert not field.keys() & {"$ref", "oneOf"}, f"{path}: the form opens such a tab for the wrong kind"
    if "anyOf" in field:
        for each in field["anyOf"]:
            yield from inputs_of(each, path)
    elif "type" not in field:
        yield (*path, ...)
    elif field["type"] == "object":  # with no properties, it draws nothing within a tab
        for key, each in field.get("properties", {}).items():
            yield from inputs_of(each, (*path, key))
    elif field["type"] == "array":
        for each in field.get("prefixItems") or [field["items"]]:
            yield from inputs_of(each, path)
    elif field["type"] != "null":
        yield path


def undrawn(settings, drawn):
    schema = settings.model_json_schema()
    inputs = set(inputs_of(drawn))
    reached = {path[:length] for path in inputs for length in range(len(path) + 1)}
    keys = set(keys_of(schema, schema["$defs"]))
    return {key for key in keys - reached if not any((*key[:length], ...) in inputs for length in range(len(key)))}


@pytest.mark.parametrize("settings", [Study, SyntheticData])
def test_every_key_has_an_input(settings):
    assert undrawn(settings, Form(settings).schema()) == set()


def test_that_walk_finds_a_key_with_no_input():
    broken = json.loads(json.dumps(SCHEMA))
    broken["properties"]["sweep"] = {"anyOf": [{"type": "object"}, {"type": "null"}]}  # as pydantic gives it
    lists = next(each for each in broken["properties"]["methods"]["anyOf"] if each["title"] == "with settings")
    del lists["properties"]["custom"]["items"]["properties"]["params"]
    assert undrawn(Study, broken) == {("sweep",), ("methods", "custom", "params")}


def test_an_untouched_form_changes_nothing():
    assert read() == {}


@pytest.mark.parametrize(
    ("key", "kind"), [(key, each["title"]) for key in WHOLE[:2] for each in SCHEMA["properties"][key]["anyOf"][1:-1]]
)
def test_a_tab_is_its_kind(key, kind):
    assert read(**{key: {kind: untouched(tab(key, kind)["properties"][kind])}}) == {key: {"kind": kind}}


def test_a_default_gives_way_to_its_alternative():
    posted = untouched(tab("data", "synthetic"))
    posted["synthetic"] |= {"bayes_accuracy": 0.9, "rows_per_class": 50}
    data = Study.model_validate(read(name="s", data=posted)).data
    assert (data.kl, data.identities, data.rows_per_identity) == (None, None, 1)


def test_methods_keep_their_kinds_and_their_untouched_settings_can_be_tuned():
    lists = tab("methods", "with settings")["properties"]
    assert set(lists) == set(METHODS)
    posted = {"retrain": [None], "scrub": [untouched(lists["scrub"]["items"]) | {"lr": 0.5}], "ssd": []}
    scrub, retrain = Study.model_validate(read(name="s", data={}, methods=posted)).methods
    assert (scrub.kind, scrub.lr, retrain.kind) == ("scrub", 0.5, "retrain")
    assert set(scrub.searched()) == set(scrub.declared) - {"lr"}


@pytest.mark.parametrize("key", WHOLE[2:])
def test_each_name_on_offer_can_stand_alone(key):
    for name in tab(key, "by name")["items"]["enum"]:
        assert len(getattr(Study.model_validate(read(name="s", data={}, **{key: [name]})), key)) == 1


@pytest.mark.parametrize("text", ["[ssd, {kind: scrub, lr: 0.5}]", "- ssd\n- kind: scrub\n  lr: 0.5"])
def test_a_list_may_be_typed_as_in_a_file(text):
    assert read(methods=text) == {"methods": ["ssd", {"kind": "scrub", "lr": 0.5}]}


def test_with_a_section_for_every_kind_only_the_chosen_one_is_read():
    posted = untouched(tab("data", "all kinds"))
    assert read(data=posted) == {"data": {"kind": "synthetic"}}
    posted["table"] |= {"path": "a.csv", "label": "y"}
    table = {"data": {"kind": "table", "path": "a.csv", "label": "y"}}
    assert read(data=posted) == table
    posted["synthetic"]["kl"] = 3
    assert read(data=posted | {"kind": "table"}) == table
    with pytest.raises(InputError, match=r"data\.kind: the sections synthetic and table are filled in"):
        read(data=posted)


def test_parameters_that_the_released_form_saved_mean_what_they_did():
    def dumped(kind):
        return METHODS[kind]().model_dump(mode="json", exclude={"kind"})

    defaults = json.loads(Study(name="s", data={}).model_dump_json())
    data = {"kind": "synthetic", "synthetic": defaults["data"] | {"kl": 3}, "table": {"identity": None, "drop": []}}
    methods = {kind: [] for kind in METHODS} | {
        kind: [dumped(kind)] for kind in ("finetune", "neggrad", "neggrad_plus")
    }
    model = {"kind": "mlp", "mlp": defaults["model"], "cnn": {"epochs": 25}}
    saved = defaults | {"data": data, "model": model, "methods": methods, "attacks": {"loss_mia": defaults["attacks"]}}
    assert FORM.values(saved) == {"name": "s", "data": {"kind": "synthetic", "kl": 3}, "model": {"kind": "mlp"}}
    assert FORM.shown(saved) == saved
    model["cnn"]["epochs"] = 3
    with pytest.raises(InputError, match="section cnn is filled in, but its kind is mlp"):
        FORM.values(saved)


@pytest.mark.parametrize(
    "posted",
    [
        {"methods": {"scrubb": [{}]}},
        {"methods": {"scrub": 3}},
        {"methods": "[ssd"},
        {"data": {"kind": ["table"], "table": {}}},
    ],
)
def test_a_wrong_shape_is_refused_by_its_key(posted):
    with pytest.raises(InputError, match=f"^{next(iter(posted))}"):
        FORM.values(FORM.shown(posted))


def test_a_study_in_the_shape_of_a_file_passes_through(tiny):
    assert Study.model_validate(FORM.values(tiny())) == Study.model_validate(tiny())


@pytest.mark.parametrize("name", presets.names())
def test_a_study_in_the_shape_of_a_file_is_the_same_once_the_form_shows_it(name):
    given = document.read(name)[0]
    shown = FORM.shown(given)
    assert Study.model_validate(FORM.values(shown)) == Study.model_validate(FORM.values(given))
    assert all(len(shown[key]) == 1 and "kind" not in shown[key] for key in WHOLE[:2] if key in shown)


def test_what_the_form_would_hide_is_reshaped():
    given = {"data": {"path": "a.csv", "label": 5}, "groups": "sex", "methods": ["ssd", {"kind": "scrub"}]}
    assert FORM.shown(given | {"attacks": ["lira"]}) == {
        "data": {"table": {"path": "a.csv", "label": "5"}},
        "groups": ["sex"],
        "methods": '["ssd", {"kind": "scrub"}]',
        "attacks": ["lira"],
    }
