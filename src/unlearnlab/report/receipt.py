"""A receipt as a printable page."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def receipt_page(receipt: dict[str, Any]) -> str:
    loader = PackageLoader("unlearnlab.report", ".")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return environment.get_template("receipt.html.j2").render(receipt)
