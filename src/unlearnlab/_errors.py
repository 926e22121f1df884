"""The errors that reach a user."""


class InputError(ValueError):
    """Bad input. The message names the cause and the fix; the command line prints it and exits 2."""
