"""A study file as people type it."""

from pathlib import Path

import pytest

from unlearnlab import InputError
from unlearnlab.study.document import overrides_of, parse, read
from unlearnlab.study.errors import validated
from unlearnlab.study.settings import Study


def study(text):
    return validated(Study, parse(text, "study.yaml"), Path())


def test_numbers_are_numbers_and_names_stay_as_written():
    read = study("name: 2024-13-01\ndata: {path: a, label: 01, missing: [007, -9]}\nmodel: {lr: 1e-3}\nseeds: 010")
    assert (read.name, read.data.label, read.data.missing) == ("2024-13-01", "01", ("007", "-9"))
    assert (read.model.lr, read.seeds) == (0.001, 10)


def test_an_id_that_looks_like_a_number_stays_as_written():
    listed = "[1.10, 309_12, 0x1F, 2e3, 17, 1.5]"
    ids = ("1.10", "309_12", "0x1F", "2e3", "17", "1.5")
    read = study(f"name: a\ndata: {{}}\nsplit: {{forget_ids: {listed}, test: 0.10}}\nseeds: 1_0")
    assert (read.split.forget_ids, read.split.test, read.seeds) == (ids, 0.1, 10)
    swept = parse(f"sweep: {{split.forget_ids: [{listed}], data.kl: [1.10]}}", "study.yaml")["sweep"]
    assert tuple(map(str, swept["split.forget_ids"][0])) == ids and swept["data.kl"] == [1.1]
    assert tuple(map(str, overrides_of([f"split.forget_ids={listed}"])["split.forget_ids"])) == ids
    with pytest.raises(InputError, match="levels deep"):
        parse("forget_ids: &ids [*ids]", "study.yaml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name: a\ndata:\n\tkl: 3", "line 3.*spaces, not tabs"),
        ("name:\xa0a\ndata: {}", "no-break space"),
        ("```yaml\nname: a\n```", "code fence"),
        ('name: a\ndata:\n  path: "C:\\Users\\a.csv"', "single quotes"),
        ("name: a\ndata:\n  decimal: ,", "in quotes"),
        ("name: a\ndescription:\ndata: {}", "description: it is empty"),
        ("name: a\ndata: {path: a, label: true}", "data.label: .*in quotes"),
    ],
)
def test_a_slip_is_named(text, message):
    with pytest.raises(InputError, match=message):
        study(text)


def test_a_default_method_can_be_overridden():
    values, _ = read({"name": "a", "data": {}}, {"methods.neggrad.lr": 0.02})
    assert values["methods"] == ["finetune", {"kind": "neggrad", "lr": 0.02}, "neggrad_plus"]
