"""Sequences on a service with no model, against a reference that keeps plain sets of people."""

import copy
from contextlib import suppress
from dataclasses import dataclass, field

from world import NAME, Sequence, id_of, people_under

from unlearnlab import ErasureService, InputError

EVERYONE = range(40)


@dataclass
class Reference:
    asked: list = field(default_factory=list)
    opened: set | None = None  # who had asked when the open release began
    answered: set = field(default_factory=set)  # by some release
    trained_on: dict = field(default_factory=lambda: {"old": set(EVERYONE)})  # for each model in use
    checked: dict = field(default_factory=lambda: {"old": set()})  # who had asked when it was recorded
    releases: int = 0

    def state_of(self, person):
        if person not in self.answered:
            return "pending"
        return "erased" if all(person in self.checked[each] for each in self.trained_on) else "excluded"

    def shown(self):
        return list(map(self.state_of, self.asked)), self.opened is not None, set(self.trained_on), self.releases


class NoModel(Sequence):
    def play(self, steps):
        self.known = Reference()
        settings = {"name": NAME, "pipeline": {"models": ["old"]}}
        while not self.run("init no-model", lambda: ErasureService.init(settings, home=self.home), chance=0.3):
            with suppress(InputError, OSError):
                self.service.status()
                break
        moves = {self.request: 4, self.open: 4, self.record: 5, self.retire: 2, self.abandon: 0.5}
        moves |= {self.backup: 1, self.restore: 1}
        for move in self.rng.choices(list(moves), list(moves.values()), k=steps):
            self.next = copy.deepcopy(self.known)
            move()
            self.check()

    def attempt(self, label, command):
        """A killed command has done all of its work, or none."""
        if self.run(label, command, chance=0.6) or self.shown() == self.next.shown():
            self.known = self.next

    def request(self):
        people = self.rng.sample(EVERYONE[4:], 2)
        self.next.asked += [each for each in people if each not in self.known.asked]
        self.attempt("request no-model", lambda: self.service.request(map(id_of, people)))

    def open(self):
        if self.known.opened is None:
            self.next.opened = set(self.known.asked)
        self.attempt("open", lambda: self.service.open_release())

    def abandon(self):
        self.next.opened = None
        self.attempt("abandon", lambda: self.service.abandon_release())

    def record(self):
        """Half of the jobs use an answer from before the latest requests."""
        if self.known.opened is None:
            return
        everyone = list(map(id_of, EVERYONE))
        self.run("leave-out", lambda: self.service.leave_out(everyone), chance=0.5)
        assert set(self.service.leave_out(everyone)) == set(map(id_of, self.known.asked))
        people = set(EVERYONE) - self.rng.choice([self.known.opened, set(self.known.asked)])
        address = f"model-{len(self.log)}"
        keys = {"address": address, "digest": f"{len(self.log):064}", "retired": self.some_models()}

        def command():
            self.service.record_release(**keys, trained_on=map(id_of, people))

        if people & set(self.known.asked):
            with suppress(InputError):
                command()
            return
        self.next.trained_on[address] = people
        self.next.checked[address] = set(self.known.asked)
        self.next.answered |= self.known.opened
        self.next.opened = None
        self.next.releases += 1
        self.attempt("record", command)

    def retire(self):
        if models := self.some_models():
            self.attempt("retire", lambda: self.service.retire(models))

    def some_models(self):
        models = [each for each in self.known.trained_on if self.rng.random() < 0.5]
        self.next.trained_on = {each: people for each, people in self.known.trained_on.items() if each not in models}
        return models

    def restore(self):
        if self.backups:
            backup = self.rng.choice(self.backups)
            ledger = self.newest_ledger()
            if self.rng.random() < 0.5:
                self.lose_home()
            self.until_done("restore no-model", lambda: self.restore_from(backup, ledger), lambda: None, chance=0.75)

    def shown(self):
        stated = self.service._vault.state().stated
        states = [row["state"] for row in self.service.status()]
        return states, stated.opened is not None, set(stated.models), len(self.service.releases())

    def check(self):
        assert (shown := self.shown()) == self.known.shown(), f"shown: {shown}, expected: {self.known.shown()}"
        in_use = set().union(*self.known.trained_on.values())
        assert not any(
            state == "erased" and each in in_use for each, state in zip(self.known.asked, shown[0], strict=True)
        )
        assert not people_under(self.home, EVERYONE), "an id was stored"
        assert self.service.verify() == []
