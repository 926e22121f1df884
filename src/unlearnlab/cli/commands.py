"""One function per command, with its help as its docstring. Each imports only what it needs."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import unlearnlab
from unlearnlab._words import counted


def run(options: Namespace) -> int:
    """Run a study, print its comparison and write its report."""
    overrides = _overrides(options)
    if options.dry_run:
        _dry_run(options, overrides)
        return 0
    result = unlearnlab.run(options.study, overrides=overrides, home=options.home, pools=options.pools)
    print(result)
    return 0 if len(result.metrics) else 1


def _dry_run(options: Namespace, overrides: dict[str, Any]) -> None:
    """Makes no Arrow table, since the first one imports pandas."""
    from unlearnlab._api.planning import preview
    from unlearnlab._memory import as_size
    from unlearnlab.report.text import aligned
    from unlearnlab.store.home import Home

    found = preview(options.study, overrides, Home.at(options.home))
    counts = found.counts
    to_train, trained = counts.get("train", (0, 0))
    to_unlearn, unlearned = counts.get("unlearn", (0, 0))
    print(aligned(["stage", "to_compute", "cached"], [[name, *map(str, pair)] for name, pair in counts.items()]))
    if "score" not in counts:  # that stage trains, unlearns and questions a model in one go
        print(f"{to_train:,} models would train and {to_unlearn:,} would unlearn; {trained + unlearned:,} are cached.")
    if found.forecasts:
        minutes = sum(each.seconds for each in found.forecasts.values()) / 60
        disk = as_size(sum(each.disk for each in found.forecasts.values()))
        print(
            f"By a trial on some rows, your code would take about {minutes:,.1f} minutes, which the workers share, "
            f"and the models would take {disk} of disk."
        )


def generate(options: Namespace) -> None:
    """Write a study's synthetic data, and its truth beside it, or the rows of its twin."""
    from unlearnlab._api.generating import generate_file
    from unlearnlab.synthesis.export import truth_path

    path = Path(options.output)
    rows, truth = generate_file(options.study, path, options.seed, _overrides(options))
    if truth is None:
        from unlearnlab.twin.settings import NOT_PRIVATE

        print(f"Wrote {rows:,} rows to {path}.\n{NOT_PRIVATE}")
        return
    for note in truth.notes:
        print(f"note: {note}", file=sys.stderr)
    print(f"Wrote {rows:,} rows to {path}, and their truth to {truth_path(path)}.")
    print(f"The Bayes accuracy of the fitted Gaussians is {truth.bayes_accuracy:.3f}.")


def query(options: Namespace) -> None:
    """Run SQL on the views of the record: metrics, audits, verdicts, stages and more."""
    from unlearnlab._api import reading
    from unlearnlab.cli.formats import formatted

    print(formatted(reading.query(options.sql, home=options.home, run=options.run), options.format))


def report(options: Namespace) -> None:
    """Write the report of a study's latest run, or of an earlier one, with its tables and figures."""
    from unlearnlab._api import reading
    from unlearnlab.cli.formats import formatted

    if options.list:
        print(formatted(reading.runs(options.study, options.home), "table"))
        return
    chosen = {"home": options.home, "run": options.run, "columns": options.columns}
    print(reading.write_report(options.study, options.output, **chosen))


def presets(options: Namespace) -> None:
    """List the ready studies, or print one to start your own from."""
    from unlearnlab import presets
    from unlearnlab.study.document import parse

    if options.name:
        print(presets.text(options.name), end="")
        return
    width = max(map(len, presets.names()))
    for name in presets.names():
        print(f"{name:<{width}}  {parse(presets.text(name), name)['description']}")


def methods(options: Namespace) -> None:
    """List the unlearning methods, with their settings, defaults and citations."""
    from unlearnlab.cli.methods import described

    print(described())


def schema(options: Namespace) -> None:
    """Print the JSON Schema of a study file, with which an editor completes and checks its keys."""
    import json

    from unlearnlab.study.schema import study_schema

    print(json.dumps(study_schema(), indent=1))


def mirror(options: Namespace) -> None:
    """Rebuild MLflow's runs from the record."""
    from unlearnlab._api import reading

    count, address = reading.mirror_all(options.home)
    print(f"MLflow at {address} shows {counted(count, 'run')} of this home.")


def _overrides(options: Namespace) -> dict[str, Any]:
    from unlearnlab.study.document import overrides_of

    return overrides_of(options.set)
