"""Wrong labels, for the methods that train on them."""

from unlearnlab.models.rows import Rows, Streams


def mislabelled(rows: Rows, streams: Streams) -> Rows:
    """Each row gets one of the other classes, uniformly and once."""
    classes = rows.examples.classes
    return rows.relabelled(
        [(own + rng.integers(1, classes, len(own))) % classes for own, rng in zip(rows.labels, streams, strict=True)]
    )
