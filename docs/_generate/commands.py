"""Each command's usage and arguments, from the parser itself."""

import argparse
from collections.abc import Iterator

from keys import table


def sections(parser: argparse.ArgumentParser, words: tuple[str, ...] = ()) -> Iterator[str]:
    for name, command in _subcommands(parser).items():
        heading = f"{'#' * (len(words) + 2)} `{' '.join((*words, name))}`\n\n{command.description}"
        if _subcommands(command):
            yield heading
            yield from sections(command, (*words, name))
            continue
        arguments = [each for each in command._actions if each.dest not in ("help", "home")]
        arguments = [each for each in arguments if each.help != argparse.SUPPRESS]
        usage = " ".join(["unlearnlab", *words, name, *(_spelling(each) for each in arguments if _is_needed(each))])
        usage += "".join(f" [{_spelling(each)}]" for each in arguments if not (_is_needed(each) or each.option_strings))
        usage += " [OPTIONS]" * any(each.option_strings and not each.required for each in arguments)
        rows = [[f"`{_spelling(each)}`", _default(each), _meaning(each)] for each in arguments]
        yield f"{heading}\n\n```text\n{usage}\n```"
        if rows:
            yield table(["Argument", "Default", "Meaning"], rows)


def _subcommands(parser: argparse.ArgumentParser) -> dict[str, argparse.ArgumentParser]:
    return next((dict(each.choices) for each in parser._actions if isinstance(each, argparse._SubParsersAction)), {})


def _is_needed(argument: argparse.Action) -> bool:
    return argument.required and argument.nargs != "*"


def _spelling(argument: argparse.Action) -> str:
    value = "|".join(map(str, argument.choices)) if argument.choices else str(argument.metavar or argument.dest.upper())
    value += "..." * (argument.nargs in ("*", "+"))
    flag = min(argument.option_strings, key=len, default="")
    return flag if argument.nargs == 0 else f"{flag} {value}".strip()


def _default(argument: argparse.Action) -> str:
    has_none = argument.nargs == 0 or argument.default in (None, [], argparse.SUPPRESS)
    return "" if has_none else f"`{argument.default}`"


def _meaning(argument: argparse.Action) -> str:
    if not argument.help:
        raise ValueError(f"the argument {_spelling(argument)} has no help; give it one")
    return argument.help % vars(argument)
