"""A receipt for people to read: as a printable page, and as Markdown for Prefect's UI."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

_STATED = {
    "address": "Model",
    "digest": "Its digest",
    "trained_on": "Ids that it trained on",
    "retired": "Models retired",
}


@dataclass(frozen=True)
class _Section:
    level: int  # of its heading
    title: str
    lead: str = ""  # in bold
    paragraphs: Sequence[str] = ()
    points: Sequence[str] = ()
    facts: dict[str, Any] = field(default_factory=dict)  # one that is None is left out
    codes: dict[str, str | None] = field(default_factory=dict)  # facts that are set in fixed width


def receipt_page(receipt: dict[str, Any]) -> str:
    """It does without `templates.py`, whose imports take longer than a receipt does."""
    loader = PackageLoader("unlearnlab.report", ".")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    title = f"{receipt['service']}: {receipt['request']}"
    return environment.get_template("receipt.html.j2").render(title=title, sections=list(_sections(receipt)))


def receipt_markdown(receipt: dict[str, Any]) -> str:
    blocks = []
    for each in _sections(receipt):
        facts = [(name, value) for name, value in (each.facts | each.codes).items() if value is not None]
        blocks += [
            f"{'#' * (each.level + 1)} {escaped(each.title)}",
            each.lead and f"**{escaped(each.lead)}**",
            *map(escaped, each.paragraphs),
            "\n".join(f"- {escaped(point)}" for point in each.points),
            "  \n".join(f"**{name}:** {escaped(_breakable(str(value)))}" for name, value in facts),
        ]
    return "\n\n".join(filter(None, blocks))


def escaped(text: str) -> str:
    """As one line of Markdown in which it stays text."""
    return re.sub(r"[\\`*_\[\]<>|#&~!$]|^[-+=]|(?<=^\d)[.)]", r"\\\g<0>", " ".join(text.split()))


def _breakable(text: str) -> str:
    """Prefect's page breaks a line only at a space, and a hash is wider than its column."""
    return re.sub(r"[0-9a-f]{32}(?=[0-9a-f])", r"\g<0> ", text)


def _sections(receipt: dict[str, Any]) -> Iterator[_Section]:
    evidence = f"Evidence: {receipt['evidence']}. " * bool(receipt["evidence"]) + receipt["evidence_statement"]
    held = receipt["reason"] and f"Held because {receipt['reason']}."
    facts = {key.capitalize(): receipt[key] for key in ("service", "received", "due")}
    if receipt["rows"] is not None:
        facts |= {
            "Rows held when received": receipt["rows"],
            "Re-checks while suppressed": receipt["rechecks"],
            "Exports of earlier models": receipt["exports_of_earlier_models"],
            "Backups before erasure": receipt["backups_before_erasure"],
        }
    yield _Section(
        1,
        f"Receipt for {receipt['request']}: {receipt['state'].replace('_', ' ')}",
        receipt["statement"],
        list(filter(None, [evidence, held, receipt["audit_statement"], *receipt["forms"]])),
        facts=facts,
        codes={"Pseudonym": receipt["person"]},
    )
    if receipt["history"]:
        yield _Section(2, "What was done")
    for step in receipt["history"]:
        yield from _step(step)
    yield _Section(2, "Not claimed", points=receipt["not_claimed"])
    yield _issue(receipt)


def _step(step: dict[str, Any]) -> Iterator[_Section]:
    title = f"{_moment(step['time'])}: {step['outcome']}, by {step['method']}"
    if step["outcome"] == "held":
        yield _Section(3, title, paragraphs=[f"Held because {step['reason']}."])
    elif "stated" in step:
        stated = {_STATED.get(key, key): each for key, each in step["stated"].items()}
        yield _Section(3, title)
        yield _Section(4, "What the service checked", points=step["checked"])
        yield _Section(
            4,
            "What the operator stated, which the service could not check",
            facts={
                name: (", ".join(each) or "none") if isinstance(each, list) else each for name, each in stated.items()
            },
        )
    else:
        yield _release(title, step)


def _release(title: str, step: dict[str, Any]) -> _Section:
    before, after = ("yes" if step[key] else "no" for key in ("detected_before", "detected_after"))
    settings = [
        f"{name}={value if isinstance(value, str) else json.dumps(value)}"
        for name, value in sorted(step["settings"].items())
    ]
    facts = {
        "Attack": step["attack"],
        "Detected": None if step["attack"] == "none" else f"before: {before}; after: {after}",
        "Evidence": step["evidence"],
        "Released": f"version {step['version']}, with test {step.get('measure', 'accuracy')} {step['accuracy']:.3f}",
        "Versions deleted": ", ".join(map(str, step["purged_versions"])) or None,
    }
    codes = {
        "Settings": ", ".join(settings) or None,
        "Model before": step["model_before"],
        "Model after": step["model"],
        "Data before": step["data_before"],
        "Data after": step["data"],
    }
    return _Section(3, title, points=[*step["steps"], *step["notes"]], facts=facts, codes=codes)


def _issue(receipt: dict[str, Any]) -> _Section:
    production = receipt["production"]
    ledger = receipt["ledger"]
    how = (
        "The signature is on this receipt's JSON, and not on this page. Anyone can check that file with the command "
        "“unlearnlab erasure check RECEIPT.json --key KEY.pem”. Get the service's public key from its operator, since "
        "a forged receipt would name a key of its own."
    )
    facts = {
        "As of": f"{_moment(ledger['time'])}, event {ledger['event']} of the ledger",
        "Latest release": f"version {production['version']}" if production else "none",
    }
    codes = {
        "Its model's digest": production and production["model"],
        "The event's hash": ledger["hash"],
        "Public key (Ed25519)": receipt["public_key"],
        "Signature": receipt["signature"],
    }
    return _Section(2, "Signature", paragraphs=[how], facts=facts, codes=codes)


def _moment(time: str) -> str:
    return time.replace("T", " ").replace("+00:00", " UTC")
