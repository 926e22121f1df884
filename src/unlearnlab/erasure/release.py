"""What the steps of deciding a release pass to each other: where it starts, and the model that it proposes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from unlearnlab._seeds import derive
from unlearnlab.erasure.attacks import Attacks
from unlearnlab.erasure.deployed import Deployed
from unlearnlab.erasure.external import ABOUT, is_external
from unlearnlab.erasure.own_model import OwnModel
from unlearnlab.erasure.people import among, has_left
from unlearnlab.erasure.settings import Policy
from unlearnlab.erasure.state import OPEN, State
from unlearnlab.erasure.vault import Vault

StoredModel = Deployed | OwnModel
IDLE = (
    "The method changed nothing, so the model holds what it held before. Run `erasure retrain`, or change the method."
)


class HeldError(Exception):
    """A gate refuses the release. The message says why, and names no person and no value of theirs."""


class Start:
    """The model, the rows and the people with which a release begins. People are named by their pseudonyms."""

    def __init__(self, vault: Vault, state: State, command: str) -> None:
        self._vault = vault
        self.state = state
        self.command = command
        self.exact = state.is_exact(command)
        self.policy = Policy.model_validate(state.settings)
        self.seed = derive(state.created["seed"], len(state.releases))
        at_init: dict[str, Any] = {"model": state.created["start"], "attacks": None}
        self.last = state.restoring or (state.production if state.releases else at_init)  # as the ledger has it
        self.model = stored_model(vault, self.last["model"])
        self.attacks = Attacks.of(vault.get(self.last["attacks"])) if self.last["attacks"] else None
        self.taken = {each.person for each in state.taken_by(command)}  # those whom this release is for
        self.quarantine = {each.person for each in state.having(*OPEN)}  # they, and anyone who is suppressed
        rows = vault.rows(state.data)
        asked = among(rows, "person", self.quarantine)
        left = has_left(rows) & ~asked
        self.left = int(left.sum())  # other people's rows that the source no longer has
        self.quarantined = rows.filter(asked)
        self.kept = rows.filter(~asked & ~left)

    @cached_property
    def baseline(self) -> StoredModel:
        """The last exact model. It is scored afresh, since the held-out people change."""
        return stored_model(self._vault, self.state.kept[0]["model"])

    @cached_property
    def seen(self) -> pa.Table:
        """The rows in quarantine that the old model may have trained on."""
        rows = self.quarantined
        seen = among(rows, "part", ["train"]) & (rows["batch"].to_numpy() <= self.last["batch"])
        first = self.state.kept[0]["model"] == self.state.releases[0]["model"]
        if first and not self.state.created["held_out_unseen"]:
            seen |= among(rows, "batch", [0])  # no one knows whom an adopted model saw
        return rows.filter(seen)


@dataclass(frozen=True)
class Proposal:
    """The next model, before the gates have judged it."""

    model: StoredModel
    kept: pa.Table  # the rows that stay, which a rebuild may have dealt to the parts anew
    attacks: Attacks | None  # those that calibrate its evidence
    steps: Mapping[str, Sequence[str]]  # person → what was done for them
    notes: Sequence[str]
    idle: bool = False  # whether the method ran, and changed nothing


def stored_model(vault: Vault, digest: str) -> StoredModel:
    files = vault.get(digest)
    return OwnModel.of(files, vault.scratch) if is_external(files[ABOUT]) else Deployed.load(vault.folder(digest))
