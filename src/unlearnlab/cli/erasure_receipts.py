"""`unlearnlab erasure public-key` and `check`."""

from argparse import SUPPRESS, ArgumentParser, Namespace, _SubParsersAction
from collections.abc import Callable

from unlearnlab.cli.erasure_output import service_in


def add(command: Callable[..., ArgumentParser], choices: "_SubParsersAction[ArgumentParser]") -> None:
    command(public_key)
    checking = choices.add_parser("check", help=check.__doc__, description=check.__doc__)
    checking.add_argument("receipt", metavar="RECEIPT.json", help="what `erasure receipt` printed")
    checking.add_argument("--key", required=True, metavar="KEY.pem", help="what `erasure public-key` printed")
    checking.add_argument("--home", default=SUPPRESS, help=SUPPRESS)  # a script may give it to every command
    checking.set_defaults(action=check)


def public_key(options: Namespace) -> None:
    """Print the key with which anyone can check a service's receipts."""
    print(service_in(options).public_key(), end="")


def check(options: Namespace) -> int:
    """Check a receipt's signature with the service's public key. This needs no home."""
    from unlearnlab._api.checking import check_receipt
    from unlearnlab.erasure.signing import RejectedError

    try:
        receipt = check_receipt(options.receipt, options.key)
    except RejectedError as error:
        print(f"FAILED: {error}")
        return 1
    print("The holder of this key signed this receipt, and nothing in it has changed.")
    state = receipt["state"].replace("_", " ")
    print(f"As of {receipt['ledger']['time'][:10]}, {receipt['request']} to {receipt['service']} is {state}.")
    print(receipt["statement"])
    return 0
