"""The operator's command that follows each release, to reload a server.

The ledger records only its success, so after a failure or a crash it is due again. Callers do not hold the service's
lock, since the command may well be one that needs it, such as `erasure export`.
"""

import os
import subprocess

from unlearnlab.erasure.state import State
from unlearnlab.erasure.vault import Vault

SECONDS = 600
_STANDARD_ERROR = 2  # where its output goes, since a command's standard output may be read as JSON


class HookError(OSError):
    """The command failed. The release stands."""


def is_due(state: State) -> bool:
    serving = state.releases and not (state.unconfirmed or state.restoring or state.moved)
    if not (serving and state.settings.get("after_release")):
        return False
    done = state.newest.get("hooked")
    return not done or done.body["release"] < len(state.releases)


def run_if_due(vault: Vault, state: State | None = None) -> None:
    """`state` saves reading the ledger again."""
    if not is_due(state := state or vault.state()):
        return
    name = state.created["name"]
    version = state.production["version"]
    model = f"models:/{name}/{version}" if state.holds_model else state.production["stated"]["address"]
    variables = {"UNLEARNLAB_SERVICE": name, "UNLEARNLAB_VERSION": str(version), "UNLEARNLAB_MODEL": model}
    variables["UNLEARNLAB_HOME"] = str(vault.path.parents[1])
    if failure := _failure(state.settings["after_release"], variables):
        raise HookError(
            f"version {version} of {name} is released, but after_release {failure}, so a server may still hold an "
            f"earlier model; correct that, and `unlearnlab erasure process {name}` runs it again"
        )
    vault.append("hooked", release=len(state.releases))


def _failure(command: list[str], variables: dict[str, str]) -> str | None:
    """It never quotes the arguments, which may hold a token, and would reach Prefect."""
    try:
        code = subprocess.call(
            command, stdin=subprocess.DEVNULL, stdout=_STANDARD_ERROR, env=os.environ | variables, timeout=SECONDS
        )
    except subprocess.TimeoutExpired:
        return f"was stopped after {SECONDS} s"
    except (OSError, ValueError) as error:
        return f"could not start ({getattr(error, 'strerror', error)})"
    return f"exited with {code}" if code else None
