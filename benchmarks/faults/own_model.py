"""Sequences on a service that holds data and a model, against a reference of two bounds for each request.

`floor` is the furthest state that was ever promised or shown, and `ceiling` the furthest that the commands begun so far
could justify. After a command that ends well the two meet, unless a gate may have held it.
"""

import shutil
import sqlite3
from contextlib import closing, suppress

from world import NAME, Sequence, id_of, people_under, write_people

from unlearnlab import ErasureService, InputError

ORDER = ["pending", "held", "suppressed", "erased"]
METHODS = ["retrain", {"kind": "sisa", "shards": 2, "slices": 2}, {"kind": "finetune", "epochs": 1}]
FIRST = 30  # people at the start; half of them never ask, so that a model can always be built


class OwnModel(Sequence):
    def play(self, steps):
        self.method = self.rng.choice(METHODS)
        self.kind = self.method if isinstance(self.method, str) else self.method["kind"]
        self.held = set(range(FIRST))  # who has been given to the service
        self.asked = []
        self.floor = {}  # those who asked and had no row are in neither
        self.ceiling = {}
        self.version_then = {}  # what served when each asked
        self.held_then = {}  # for each backup
        self.snapshot = None
        self.next_person = FIRST
        self.init()
        moves = {self.request: 5, self.add: 2, self.process: 5, self.retrain: 3, self.restore: 3}
        moves |= {self.keep: 2, self.receipt: 1, self.move: 0.5}
        for move in self.rng.choices(list(moves), list(moves.values()), k=steps):
            move()
            self.check()
        self.retrain(chance=0)
        self.check()

    def init(self):
        settings = {
            "name": NAME,
            "data": {"path": str(write_people(self.outside / "first.csv", self.held)), "label": "y", "identity": "who"},
            "model": {"hidden": [2], "epochs": 1},
            "method": self.method,
            "max_drop": 1,
            "attacks": 1,
            "recovery": {"rounds": 0},
        }
        while not self.run("init", lambda: ErasureService.init(settings, home=self.home), chance=0.6):
            with suppress(InputError, OSError):
                if self.service.releases():
                    break

    def request(self):
        """Also of people who have asked already, and of some who may be added later."""
        people = self.rng.sample(range(FIRST // 2, self.next_person + 2), self.rng.randint(1, 3))
        done = self.run("request", lambda: self.service.request(map(id_of, people)), chance=0.6)
        new = [each for each in people if each not in self.asked]
        if done or len(self.service.status()) > len(self.asked):  # all of them count, or none
            self.asked += new
            for person in self.held.intersection(new):
                self.floor[person] = self.ceiling[person] = "pending"
                self.version_then[person] = self.version()

    def add(self):
        if self.is_interrupted():
            return
        people = {self.next_person, self.next_person + 1, *self.asked[-2:]}
        self.next_person += 2
        path = write_people(self.outside / "more.csv", people)
        before = self.service._vault.state().batch
        if self.run("add", lambda: self.service.add(path), 0.7) or self.service._vault.state().batch > before:
            self.held |= people - set(self.asked)

    def process(self):
        if "pending" not in self.floor.values() and self.rng.random() < 0.8:  # or it would mostly have nothing to do
            self.request()
        exact = self.kind != "finetune"
        self.raise_to(self.ceiling, "erased" if exact else "suppressed")
        if self.run(f"process {self.kind}", lambda: self.service.process()):
            self.raise_to(self.floor, "erased" if exact else "held")
            self.verify()

    def retrain(self, chance=0.9):
        self.raise_to(self.ceiling, "erased")
        if self.run("retrain", lambda: self.service.retrain(), chance):
            self.raise_to(self.floor, "erased")
            self.verify()

    def receipt(self):
        if self.asked:
            person = self.rng.choice(self.asked)
            self.run("receipt", lambda: self.service.receipt(id_of(person)), chance=0.8)

    def keep(self):
        """A backup, and a copy of the whole disk, to which the machine may later be rolled back."""
        if self.is_interrupted():
            return
        self.backup()
        self.held_then |= {path: set(self.held) for path in self.backups if path not in self.held_then}
        shutil.rmtree(self.outside / "disk", ignore_errors=True)
        self.snapshot = shutil.copytree(self.home, self.outside / "disk"), self.home

    def restore(self):
        if not self.backups:
            return self.keep()
        backup = self.rng.choice(self.backups)
        ledger = self.newest_ledger()
        way = self.rng.choice(["elsewhere", "in-place", "rolled-back", "unconfirmed"])
        rolled_back = way == "rolled-back" and self.snapshot and self.snapshot[1] == self.home
        if rolled_back:
            shutil.rmtree(self.home)
            shutil.copytree(self.snapshot[0], self.home)
        elif way != "in-place":
            self.lose_home()
        if way == "unconfirmed":
            return self.restore_without_the_ledger(backup)
        self.restored(f"restore {way}", backup, ledger, clean=not rolled_back)
        if way != "in-place":
            self.fall_back_to(backup)
        return None

    def restored(self, label, backup, ledger, clean=True):
        """In a home that was `clean`, an erased person must not turn up even for a moment."""
        erased = {person for person, state in self.floor.items() if state == "erased"}

        def after_a_kill():
            assert not (clean and (back := people_under(self.home, erased))), f"the restore brought back {back}"
            with suppress(InputError, OSError):  # the service may not be there yet
                self.check_truth(self.states())

        self.raise_to(self.ceiling, "erased")
        self.until_done(label, lambda: self.restore_from(backup, ledger), after_a_kill)
        self.raise_to(self.floor, "erased")
        self.verify()

    def fall_back_to(self, backup):
        """Rows that were added after the backup may be lost, but none that it had."""
        self.held = self.held_then[backup] | people_under(self.home, self.held)

    def restore_without_the_ledger(self, backup):
        """The operator makes the requests anew, in their order. Later backups belong to the history that was lost."""

        def nothing_serves():
            assert self.version() is None, "a model is served before the restore was confirmed"

        self.until_done("restore unconfirmed", lambda: ErasureService.restore(backup, home=self.home), nothing_serves)
        self.held = set(self.held_then[backup])
        self.backups = self.backups[: self.backups.index(backup) + 1]
        self.held_then = {path: self.held_then[path] for path in self.backups}
        for path in set(self.outside.glob("backup-*")) - set(self.backups):
            path.unlink()
        self.snapshot = None
        if self.asked:
            self.until_done("request", lambda: self.service.request(map(id_of, self.asked)), nothing_serves, 0.4)
        nothing_serves()
        self.until_done("confirm", lambda: self.service.confirm(), lambda: self.check_truth(self.states()))
        self.floor = dict.fromkeys(self.held.intersection(self.asked), "erased")
        self.ceiling = dict(self.floor)
        self.verify()

    def move(self):
        if self.is_interrupted():
            return
        folder = self.outside / "move"
        shutil.rmtree(folder, ignore_errors=True)
        self.until_done("move", lambda: self.service.move(folder), lambda: self.check_truth(self.states()))
        assert not people_under(self.home, self.held), "the move left people behind"
        self.lose_home()
        self.restored("restore moved", folder / "backup.zip", folder / "ledger.sqlite")

    def check(self):
        states = self.states()
        assert list(states) == self.asked, f"asked: {self.asked}, known: {list(states)}"
        for person, state in states.items():
            if person not in self.floor:
                assert state == "not_found", f"{person} had no row, and is {state}"
                continue
            low, high = self.floor[person], self.ceiling[person]
            assert state in ORDER[ORDER.index(low) : ORDER.index(high) + 1], f"{person}: {state}, not {low} to {high}"
            self.floor[person] = state
        self.check_truth(states)
        assert self.version(), "no model is served"
        vault = self.service._vault
        staying = self.held - set(self.asked)
        assert people_under(vault.folder(vault.state().data), staying) == staying, "rows were lost"

    def check_truth(self, states):
        gone = {person for person, state in states.items() if state in ("erased", "not_found")}
        assert not (left := people_under(self.home, gone)), f"{left} are called erased, and are still in the home"
        for person in (each for each, state in states.items() if state == "suppressed"):
            assert self.version() != self.version_then[person], f"{person} is called suppressed by the same model"

    def states(self):
        """By person, each found through the pseudonym in the ledger."""
        vault = self.service._vault
        people = {vault.pseudonym(id_of(each)): each for each in range(self.next_person + 2)}
        tickets = vault.state().tickets
        return {people[tickets[row["request"]].person]: row["state"] for row in self.service.status()}

    def verify(self):
        assert (problems := self.service.verify()) == [], problems

    def version(self):
        """The run of the version that has the alias, from MLflow's own tables. Numbers begin anew in a new MLflow."""
        query = "select max(run_id) from registered_model_aliases join model_versions using (name, version)"
        with closing(sqlite3.connect(self.home / "mlflow" / "mlflow.db")) as database:
            return database.execute(query).fetchone()[0]

    def is_interrupted(self):
        """Some commands refuse until the release is finished, and `status` must then say so."""
        if interrupted := bool(self.service._vault.state().prepared):
            assert any("was interrupted" in each for each in self.service.notices())
        return interrupted

    @staticmethod
    def raise_to(bounds, state):
        bounds |= {person: max(old, state, key=ORDER.index) for person, old in bounds.items()}
