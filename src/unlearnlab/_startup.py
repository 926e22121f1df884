"""For the processes that are ours alone. A program that imports unlearnlab keeps its own settings."""

import atexit
import gc


def collect_less() -> None:
    """Importing torch and Prefect makes many objects that last, which the collector would scan over and over."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
