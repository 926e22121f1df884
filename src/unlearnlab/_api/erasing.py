"""An erasure service, from Python."""

import json
import os
from collections.abc import Iterable
from datetime import UTC, date, datetime
from functools import partial
from pathlib import Path
from typing import Any

from unlearnlab._errors import InputError
from unlearnlab._files import put_in_place, write_whole
from unlearnlab.data.tables.id_lists import id_text, id_values, ids_in
from unlearnlab.erasure import backups, hook, intake, pipeline, receipts
from unlearnlab.erasure.pipeline_settings import PipelineService
from unlearnlab.erasure.standing import Standing, release_row, request_row
from unlearnlab.erasure.vault import PENDING, sha256
from unlearnlab.store.home import Home
from unlearnlab.study import document

_Path = str | os.PathLike[str]
_Row = dict[str, Any]


class ErasureService:
    """The methods are the commands of `unlearnlab erasure`, and return what those print as JSON."""

    def __init__(self, name: str, *, home: _Path | None = None) -> None:
        self.name = name
        self._home = Home.at(home)
        self._vault = self._home.service(name)

    @classmethod
    def init(cls, service: document.Source, *, home: _Path | None = None) -> "ErasureService":
        """Copy the data, train or adopt a model, and register it. An interrupted `init` may be run again."""
        if settings := pipeline_in(service):
            pipeline.create(Home.at(home).vault(settings.name), settings)
            return cls(settings.name, home=home)
        from unlearnlab._api.services import initialise

        return cls(initialise(service, Home.at(home)), home=home)

    def update(self, service: document.Source) -> None:
        """Take the method, the gates and the deadline from a service file."""
        state = intake.ready(self._vault)
        state.check_here()
        if settings := pipeline_in(service):
            pipeline.update(self._vault, settings)
            return
        if not state.holds_model:
            raise InputError(f"pipeline: {self.name} was made with this key; put it back")
        from unlearnlab._api.services import update

        update(service, self._vault, self._vault.ready())

    def request(
        self, ids: Iterable[str | int] = (), *, file: _Path | None = None, received: date | None = None
    ) -> list[_Row]:
        given = [ids] if isinstance(ids, str) else [id_text(each, "ids") for each in id_values(ids, "ids")]
        if file:
            column = intake.ready(self._vault).identity_column
            given += ids_in(Path(file), column, partial(intake.is_known, self._vault), most=intake.MAX_IDS)
        tickets = intake.request(self._vault, given, received)
        today = str(datetime.now(UTC).date())
        return [request_row(ticket, identity, today) | {"new": new} for identity, (ticket, new) in tickets.items()]

    def process(self, *, dry_run: bool = False) -> _Row:
        """Apply the service's method to the pending and the held requests."""
        return self._planned("process") if dry_run else self._release("process")

    def retrain(self, *, dry_run: bool = False) -> _Row:
        """Build a model without anyone who has asked, and purge them."""
        return self._planned("retrain") if dry_run else self._release("retrain")

    def add(self, path: _Path, *, member: str | None = None, sheet: str | None = None) -> dict[str, int]:
        """Hold more rows, for recovery and the next retraining. Anyone who has made a request is left out."""
        with self._vault.lock():
            state = self._vault.ready()
            state.check_model()
            state.check_active()
            if state.prepared:  # a restore alone does not refuse them, since it may be held for want of rows
                state.check_between_releases()
            from unlearnlab.erasure.loading import add

            counts = add(self._vault, state, Path(path), member, sheet)
            self._vault.catch_up(state)
            self._vault.keep_only(state.objects(state.kept))
        return counts

    def refresh(self, *, dry_run: bool = False) -> dict[str, int]:
        """Read the source again. Anyone who has made a request is left out."""
        from unlearnlab.erasure.refreshing import refresh

        return refresh(self._vault, dry_run)

    def audit(self, *, models: int | None = None, stand_ins: int | None = None) -> _Row:
        """Audit the service's method on its own data and model, with stand-in people, and record the verdict."""
        from unlearnlab._api.auditing import audit

        return audit(self._vault, models, stand_ins)

    def status(self) -> list[_Row]:
        return self._standing().requests()

    def releases(self) -> list[_Row]:
        return self._standing().releases()

    def notices(self) -> list[str]:
        """What `erasure status` says besides its tables, such as that a release was interrupted."""
        return self._standing().notices()

    def public_key(self) -> str:
        """The key with which anyone can check this service's receipts, as PEM."""
        from unlearnlab.erasure.signing import public_pem

        return public_pem(self._vault)

    def receipt(self, identity: str | int) -> _Row:
        """The receipt for a person's id or a request's name. `files` gives the paths of its JSON and its page."""
        from unlearnlab.report.receipt import receipt_page

        folder = self._vault.path / "receipts"
        given = str(identity)
        state = self._vault.state_for([given.strip()], self._vault.pseudonym(given))  # meanwhile requests can be made
        with self._vault.ledger() as ledger:
            state.catch_up(ledger)
            self._vault.check_ready(state, len(state.releases))
            state.check_serving()
            ticket = intake.ticket_for(self._vault, state, given)
            content = receipts.receipt(self._vault, state, ticket)
            stem = f"{ticket.request}-at-{content['ledger']['event']}"
            files = {
                f"{stem}.json": f"{json.dumps(content, indent=1)}\n".encode(),
                f"{stem}.html": receipt_page(content).encode(),
            }
            ledger.append("receipt", files={name: sha256(each) for name, each in files.items()})
            for name, each in files.items():
                write_whole(folder / PENDING / name, each, durable=True)
        for name in files:  # only now, so that a crash leaves no receipt that the ledger does not know
            put_in_place(folder / PENDING / name, folder / name, durable=True)
        return content | {"files": [str(folder / name) for name in files]}

    def verify(self, receipts: Iterable[_Path] = ()) -> list[str]:
        """What is not as the ledger says, with any copies of `receipts`. Nothing, if all is well."""
        from unlearnlab._api.verifying import problems

        with self._vault.lock():
            return list(problems(self._home, self._vault, [Path(each) for each in receipts]))

    def export(self, folder: _Path) -> list[Path]:
        """Write the weights and the encoder of the model in production. No purge can reach the copy."""
        with self._vault.lock():
            state = self._vault.ready()
            state.check_model()
            state.check_serving()
            release = state.production
            files = {Path(folder) / name: each for name, each in self._vault.get(release["model"]).items()}
            if Path(folder).is_file() or any(Path(folder).glob("*")):
                raise InputError(f"{folder} is not an empty folder; name a new one")
            self._vault.append("exported", release=release["number"])
            for path, content in files.items():
                write_whole(path, content)
        return list(files)

    def open_release(self) -> _Row:
        """Fix the requests that your own job's next model answers. A release that is open is taken up as it is."""
        return pipeline.open_release(self._vault)

    def leave_out(self, ids: pipeline.Ids) -> list[Any]:
        """Those of your `ids` whose person has ever asked. Give a list, a column, or a file's `Path`."""
        return pipeline.leave_out(self._vault, ids)

    def record_release(
        self, *, address: str, digest: str, trained_on: pipeline.Ids, retired: Iterable[str] = ()
    ) -> _Row:
        """Record your model, and the earlier ones that you have deleted. Refused if it trained on anyone who asked."""
        number = pipeline.record(self._vault, address, digest, trained_on, retired)
        hook.run_if_due(self._vault, state := self._vault.state())
        return release_row(state.releases[number - 1]) | {"not_retired": state.stated.blocking}

    def retire(self, models: Iterable[str]) -> list[str]:
        """State that these models are deleted. Returns those that still keep a request from being erased."""
        pipeline.retire(self._vault, models)
        return self._vault.state().stated.blocking

    def abandon_release(self) -> bool:
        """Close the open release with no model. Returns whether one was open."""
        return pipeline.abandon(self._vault)

    def backup(self, path: _Path) -> None:
        """Write the key, the ledger, the rows, the model and the receipts to a zip file. No purge can reach it."""
        with self._vault.lock():
            backups.write_backup(self._vault, Path(path))

    def copy_ledger(self, path: _Path) -> int:
        """Write the ledger alone, which holds no id, row or key. Returns its number of events."""
        return backups.write_ledger(self._vault, Path(path))

    def move(self, folder: _Path) -> list[Path]:
        """Write a backup and the last ledger, take no more requests, and delete the rows and the models here."""
        from unlearnlab._api.operations import move

        return move(self._home, self._vault, Path(folder))

    @classmethod
    def restore(cls, backup: _Path, *, ledger: _Path | None = None, home: _Path | None = None) -> _Row:
        """Put a backup into a home, purge everyone whom the newest `ledger` names, and then serve.

        Without that ledger the result is `unconfirmed`, and nothing is served until `confirm`.
        """
        from unlearnlab._api.operations import restore

        result = restore(Home.at(home), Path(backup), Path(ledger) if ledger else None)
        nothing: _Row = {"releases": [], "held": None}
        return result | (nothing if result["unconfirmed"] else cls(result["name"], home=home)._resumed())

    def confirm(self, *, models: Iterable[str] = ()) -> _Row:
        """State that a restored service knows every request, and serve. `models` are your own, if newer than it."""
        from unlearnlab.erasure.restoring import confirm

        confirm(self._vault, pipeline.addresses(models, "models"))
        return self._resumed()

    def _resumed(self) -> _Row:
        return self._release("restore") if self._vault.ready().restoring else {"releases": [], "held": None}

    def _standing(self) -> Standing:
        return Standing(self._vault, self._vault.ready())

    def _planned(self, command: str) -> _Row:
        state = self._vault.ready()
        state.check_model()
        state.check_active()
        tickets = state.taken_by(command)
        exact = state.is_exact(command)
        work = bool(tickets or state.restoring) or command == "retrain"
        return {
            "method": state.method_for(command),
            "requests": [each.request for each in tickets],
            "rows": sum(each.rows or 0 for each in tickets),
            "rechecked": 0 if exact or not work else len(state.having("suppressed")),
            "replaced_version": state.production["version"] if work else None,
            "purged_versions": [each["version"] for each in state.kept] if exact and work else [],
        }

    def _release(self, command: str) -> _Row:
        state = self._vault.ready()
        state.check_active()
        if command == "process" and not state.has_work(command):
            if not (state.holds_model or hook.is_due(state)):
                state.check_model()
            hook.run_if_due(self._vault, state)
            return {"releases": [], "held": None}
        state.check_model()
        from unlearnlab._api.services import release

        events = release(self._home, self.name, command)
        times = {(event.body["version"], event.time) for event in events if event.kind == "released"}
        made = [each for each in self.releases()[len(state.releases) :] if (each["version"], each["time"]) in times]
        return {"releases": made, "held": next((event.body for event in events if event.kind == "held"), None)}


def pipeline_in(source: document.Source) -> PipelineService | None:
    """The settings of a file that has the key `pipeline`, and so describes a service with no data and no model."""
    from unlearnlab.study.errors import validated

    values, folder = document.read(source)
    return validated(PipelineService, values, folder) if "pipeline" in values else None
