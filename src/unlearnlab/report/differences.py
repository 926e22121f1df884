"""The view `comparisons`, as a table of the report."""

import pyarrow as pa
import pyarrow.compute as pc

from unlearnlab.audit.differences import STRONGEST_AUC
from unlearnlab.report.measures import STRONGEST
from unlearnlab.report.numbers import Numbers
from unlearnlab.report.table import Entry, Table
from unlearnlab.report.tables import by_cell
from unlearnlab.store.summary import Mean

_ROWS = 5_000


def differences(numbers: Numbers) -> Table:
    """Each pair once, with the later method first, so that a control is what is subtracted."""
    view = numbers.record.tables["comparisons"]
    order = pa.array(numbers.methods, pa.string())
    later = pc.greater(pc.index_in(view["method"], order), pc.index_in(view["other"], order))
    once = view.filter(later)
    rows: list[list[Entry]] = [
        [
            row["cell"],
            numbers.measure(STRONGEST if row["metric"] == STRONGEST_AUC else row["metric"]).title,
            row["method"],
            row["other"],
            Mean(row["difference"], row["low"], row["high"]).within(numbers.range_of(row["metric"]).of_differences),
            row["p_value"],
        ]
        for row in once.slice(0, _ROWS).to_pylist()
    ]
    caption = (
        "Paired differences: the method less the other. AUCs are paired by person, and the rest by seed. "
        "Each 95% interval is for its pair alone, while p has Holm's correction for all of a measure's pairs."
    )
    if len(once) > _ROWS:
        caption += f" These are the first {_ROWS:,} of {len(once):,}; the view comparisons has them all."
    return by_cell(numbers, "differences", caption, ["Measure", "Method", "Other", "Difference", "p"], rows)
