"""The JSON Schema for editors agrees with the reader of study files, on what it takes and on what it refuses."""

import json
from pathlib import Path

import pytest
from jsonschema import Draft7Validator

from unlearnlab import InputError, presets
from unlearnlab.cli import main
from unlearnlab.study.document import parse
from unlearnlab.study.errors import validated
from unlearnlab.study.schema import study_schema
from unlearnlab.study.settings import Study

EXAMPLES = Path(__file__).parents[2] / "examples"
EDITOR = Draft7Validator(study_schema())
TABLE = "data: {path: a.csv, label: y}\n"


def study(text):
    return {"name": "a", "data": {}} | parse(text, "the example")


def test_the_command_prints_a_valid_schema(capsys):
    assert main(["schema"]) == 0
    Draft7Validator.check_schema(json.loads(capsys.readouterr().out))


def test_it_takes_every_preset_and_example():
    texts = [*map(presets.text, presets.names()), *(each.read_text() for each in EXAMPLES.glob("*.yaml"))]
    studies = [each for each in (parse(text, "") for text in texts) if not each.keys() & {"method", "pipeline"}]
    assert len(studies) > 30
    for each in studies:
        EDITOR.validate(each)


@pytest.mark.parametrize(
    "text",
    [
        "name: 7",
        "data: {rows_per_identity: [2, 9]}",
        "data: {path: a.twin.json, people: 100}",
        "data: {path: a.csv, label: 3, separator: tab, missing: [-999]}",
        TABLE + "task: regression",
        TABLE + "model: {task: regression}",
        "model: {factory: 'net.py:build'}",
        "model: {code: job.py}",
        "methods: [sisa, {kind: chain, steps: [{kind: neggrad}]}]",
        "attacks: [lira, {kind: relearn, rounds: 3}]",
        "metrics: customary\ngroups: temperature",
        "metrics: [ua, relearning, fairness, 'm.py:f']",
        "metrics: [{kind: ain, steps: 5}, {kind: equalised_odds, positive: true}, {kind: mia_efficacy}]",
        "metrics: [{function: 'm.py:f'}, {kind: 'm.py:g', best: low}]",
        "split: {forget_classes: true}",
        "split: {forget_ids: 7}",
    ],
)
def test_it_takes_the_short_spellings(text, tmp_path):
    EDITOR.validate(study(text))
    validated(Study, study(text), tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "seed: 3",
        "seeds: 0",
        "data: {classes: 1}",
        "data: {rows_per_identity: [0, 9]}",
        "data: {path: a.csv, label: y, kl: 5}",
        "data: {path: a.csv, label: y, people: 100}",
        "data: {path: a.npz, limit: 100}",
        "model: {norm: group}",
        "methods: [finetuning]",
        "methods: [custom]",
        "methods: [{lr: 0.1}]",
        "methods: [{kind: finetune, beta: 0.9}]",
        "methods: [{kind: chain, steps: [{kind: sisa}]}]",
        "attacks: [{kind: lira, variance: some}]",
        "metrics: [accuracy]",
        "metrics: [{kind: custom}]",
        "audit: {remaining: 2}",
    ],
)
def test_it_refuses_what_the_reader_refuses(text, tmp_path):
    assert not EDITOR.is_valid(study(text))
    with pytest.raises(InputError):
        validated(Study, study(text), tmp_path)
