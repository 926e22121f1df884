"""The two common studies, each with a form of a few boxes. The flows' docstrings are shown in Prefect's UI."""

from pathlib import Path

from prefect import flow, get_run_logger
from prefect.runtime import flow_run

from unlearnlab._errors import InputError
from unlearnlab.flows.launch import run_study
from unlearnlab.store.home import Home
from unlearnlab.study import document
from unlearnlab.synthesis import export
from unlearnlab.synthesis.fit import fit
from unlearnlab.synthesis.settings import SyntheticData
from unlearnlab.tasks.launched import launched

_METHODS = ["finetune", "retrain"]
_MODELS = 32
_PEOPLE = {"kind": "synthetic", "rows_per_identity": 40}


@flow(name="study")
def synthetic_sweep(
    vary: str = "data.kl",
    values: str = "1, 20.8, 100",
    methods: list[str] = _METHODS,
    models: int = _MODELS,
    settings: list[str] = [],  # noqa: B006 (the form shows it)
) -> None:
    """Audit methods on synthetic people, at several values of one setting. The study takes the run's name.

    Args:
        vary: A study's key, such as data.kl (how far apart the classes lie), split.forget, model.epochs or
            methods.finetune.lr.
        values: Its values, with commas between them.
        methods: The unlearning methods to audit.
        models: How many models the audit trains. More of them find smaller leaks, and take longer.
        settings: Any other key of a study, each as in data.classes=5.
    """
    study = {
        "description": f"An audit on synthetic people, at several values of {vary.strip()}.",
        "data": _PEOPLE,
        "split": {"forget_temperature": 0.01},
        "sweep": {vary.strip(): _listed(values)},
    }
    _audit(study, methods, models, settings)


@flow(name="study")
def audit_my_table(
    path: str = "",
    label: str = "",
    identity: str = "",
    methods: list[str] = _METHODS,
    models: int = _MODELS,
    settings: list[str] = [],  # noqa: B006 (the form shows it)
) -> None:
    """Train on your table, forget some of its people, and audit each method. The study takes the run's name.

    Args:
        path: The table's file, from the folder of the cpu pool's worker. With this box and the next two empty, an
            example table is audited.
        label: The column to learn.
        identity: The column that says whose row it is. Without one, each row is a person.
        methods: The unlearning methods to audit.
        models: How many models the audit trains. More of them find smaller leaks, and take longer.
        settings: Any other key of a study, each as in data.drop=[notes] or split.forget_ids=[p17, p203].
    """
    given = {"path": path.strip(), "label": label.strip(), "identity": identity.strip()}
    data = {key: value for key, value in given.items() if value}
    for key in ("path", "label") if data else ():
        if key not in data:
            raise InputError(f"{key}: this box is empty; give both the table's file and the column to learn")
    study = {"description": f"An audit of {Path(data['path']).name}.", "data": data} if data else _example()
    _audit(study, methods, models, settings)


def _audit(study: document.Document, methods: list[str], models: int, settings: list[str]) -> None:
    folder = launched()
    study = study | {"name": flow_run.name, "methods": methods, "audit": {"models": models}}
    changes = document.overrides_of(each for each in settings if each.strip())
    run_study(document.read(study, changes)[0], folder)


def _listed(text: str) -> list[object]:
    """With commas or line breaks between them, and with or without brackets around them all."""
    lines = (line.strip().rstrip(",") for line in text.splitlines() if line.strip())
    values = document.parse(f"[{', '.join(lines)}]", "values")
    if not isinstance(values, list):
        raise InputError(f"values: {text!r} is not a list; put commas between the values, as in 1, 20.8, 100")
    return values[0] if len(values) == 1 and isinstance(values[0], list) else values


def _example() -> document.Document:
    path = Home.at(None).folder("generated") / "example" / "people.csv"
    people = SyntheticData.model_validate(_PEOPLE)
    export.write(people, fit(people, 0), 0, path)
    get_run_logger().warning(f"No table was named, so this audits an example of synthetic people: {path}")
    return {
        "description": "An audit of an example table of synthetic people, since no table was named.",
        "data": {"path": str(path), "label": "label", "identity": "identity", "drop": ["temperature"]},
    }
