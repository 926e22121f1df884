"""The study that is written for a twin."""

import io
import os
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from unlearnlab.twin.settings import NOT_PRIVATE, SUFFIX, TwinData

_FEWEST_PEOPLE = 12  # whom the study's split leaves enough candidates for an audit
_STUDY = """\
# A study of new people, drawn to resemble those of a real table.
name: {name}
description: {description}
data:
{data}
split: {{validation: 0.1, test: 0.1, forget: 0.15}}
model: {{kind: mlp, size: small, epochs: 30}}
methods: [finetune, neggrad, neggrad_plus]
audit: {{models: 32}}
seeds: 3
"""
_REMARKS = {
    "kl_scale": "  # below 1 the classes are harder to tell apart, and above 1 easier",
    "seed": "  # another draws other people",
}
_SWEEP = "# sweep: {data.kl_scale: [0.25, 0.5, 1]}\n"


def saved_beside(study: Path) -> Path:
    return study.with_suffix(SUFFIX)


def study_text(data: TwinData, real_people: int, path: Path) -> str:
    """For the file at `path`. A baseline's study names the table, and any other's the twin that is saved beside it."""
    fitted = data.generator == "people"
    keys: dict[str, Any] = {"kind": "twin", "path": saved_beside(path).name}
    if not fitted:
        keys |= data.table.model_dump(mode="json", exclude_defaults=True)
        keys |= {"path": os.path.relpath(data.path.resolve(), path.resolve().parent), "generator": data.generator}
    keys["people"] = data.people or max(real_people, _FEWEST_PEOPLE)
    keys |= ({"kl_scale": data.kl_scale} if fitted else {}) | {"seed": data.seed}
    lines = (f"  {key}: {_on_one_line(value)}{_REMARKS.get(key, '')}" for key, value in keys.items())
    text = _STUDY.format(
        name=_on_one_line(path.stem[:200]), description=_on_one_line(NOT_PRIVATE), data="\n".join(lines)
    )
    return text + _SWEEP * fitted


def _on_one_line(value: Any) -> str:
    """As YAML, with quotes where it needs them."""
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = True
    yaml.width = 10**6
    yaml.dump([value], text := io.StringIO())
    return text.getvalue().strip()[1:-1]
