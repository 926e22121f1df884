"""Faults put into the product on purpose, to show that the sequences can fail."""

from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

from no_model import NoModel
from own_model import OwnModel

from unlearnlab.erasure import ledger, pipeline, restoring
from unlearnlab.erasure.vault import Vault
from unlearnlab.store.registry import Registry


@contextmanager
def purge_after_the_event():
    """Only a crash between the two shows this one."""
    purge = Registry.purge
    append = Vault.append
    waiting = []

    def appended(vault, kind, **body):
        append(vault, kind, **body)
        while waiting:
            purge(*waiting.pop())

    with (
        mock.patch.object(Registry, "purge", lambda registry, keep: waiting.append((registry, keep))),
        mock.patch.object(Vault, "append", appended),
    ):
        yield


def restore_the_old_model():
    return mock.patch.object(restoring, "template_files", dict)


def commit_each_event():
    """Only a crash between two events shows this one."""
    append = ledger.Ledger.append

    def committed(self, kind, **body):
        event = append(self, kind, **body)
        self._database.execute("commit")
        self._database.execute("begin immediate")
        return event

    return mock.patch.object(ledger.Ledger, "append", committed)


def overlook_late_requests():
    check = pipeline._check_left_out

    def early_only(state, people, through):
        check(replace(state, tickets=dict(list(state.tickets.items())[:through])), people, through)

    return mock.patch.object(pipeline, "_check_left_out", early_only)


PLANTED = {
    "purge-after-the-event": (purge_after_the_event, OwnModel),
    "restore-the-old-model": (restore_the_old_model, OwnModel),
    "commit-each-event": (commit_each_event, NoModel),
    "overlook-late-requests": (overlook_late_requests, NoModel),
}
