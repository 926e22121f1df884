"""The templates of the page and of a notebook's display."""

import base64
import json

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from unlearnlab.report.table import Baseline, Control, Leak, Word, mark_of, shown


def template(name: str) -> Template:
    environment = Environment(
        loader=PackageLoader("unlearnlab.report", "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {
        "shown": shown,
        "mark": mark_of,
        "base64": lambda content: base64.b64encode(content).decode(),
        "json": lambda value: json.dumps(value, indent=2, ensure_ascii=False),
    }
    environment.tests |= {
        "word": lambda entry: isinstance(entry, Word),
        "leak": lambda entry: isinstance(entry, Leak),
        "control": lambda entry: isinstance(entry, Control),
        "baseline": lambda entry: isinstance(entry, Baseline),
    }
    return environment.get_template(name)
