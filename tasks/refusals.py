"""A run that is refused logs why, and no traceback. Prefect would log one in the task, and two in the flow."""

import logging

from prefect.exceptions import ParameterTypeError, SignatureMismatchError

from unlearnlab._errors import InputError


class NoResultError(RuntimeError):
    """A run did its work, and has nothing to give. The message says why."""


# A ChildProcessError quotes the last message of a child run, whose own log has the rest.
_EXPLAINED = (InputError, NoResultError, ChildProcessError, ParameterTypeError, SignatureMismatchError)


class _MessageOnly(logging.Filter):
    _latest: BaseException | None = None

    def filter(self, record: logging.LogRecord) -> bool:
        error = record.exc_info[1] if record.exc_info else None
        if not isinstance(error, _EXPLAINED):
            return True
        repeated = error is self._latest
        self._latest = error
        record.msg = str(error)
        record.args = ()
        record.exc_info = None
        return not repeated


_FILTERS = {name: _MessageOnly() for name in ("prefect.flow_runs", "prefect.task_runs")}


def log_refusals_plainly() -> None:
    """A module of flows calls this as it is imported, since Prefect may refuse a run's parameters before its body."""
    for name, message_only in _FILTERS.items():
        logging.getLogger(name).addFilter(message_only)
