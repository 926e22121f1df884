"""The columns of each view."""

import pyarrow as pa


def _schema(columns: str) -> pa.Schema:
    """Each word is `name:kind`, or a name alone for text. Every view begins with `study` and `cell`."""
    kinds = {"": pa.string(), "int": pa.int64(), "float": pa.float64(), "bool": pa.bool_()}
    parts = (column.partition(":") for column in f"study cell {columns}".split())
    return pa.schema([(name, kinds[kind]) for name, _, kind in parts])


SCHEMAS = {
    "metrics": _schema("seed:int method metric value:float"),
    "audits": _schema("method attack level metric value:float low:float high:float"),
    "verdicts": _schema(
        "method reference verdict utility reason attack remaining:float with_labels with_outputs with_weights"
    ),
    "comparisons": _schema("method other metric difference:float low:float high:float p_value:float"),
    "requests": _schema("method request:int metric value:float low:float high:float"),
    "stages": _schema("stage computed:int cached:int seconds:float"),
    "artifacts": _schema("key"),
    "failures": _schema("method reason"),
    "datasets": _schema("seed:int rows:int identities:int classes:int bayes_accuracy:float kl_error:float"),
    "curves": _schema("method attack level fpr:float tpr:float"),
    "exposures": _schema("method attack identity rows:int auc:float p_value:float"),
    "trials": _schema("method trial:int settings distance:float cost:float outcome"),
    "points": _schema("identity label x:float y:float z:float"),
    "vulnerable": _schema("row:int identity label part confidence:float"),
    "redactions": _schema(
        "seed:int turn:int identity label redacted:bool epochs:int confidence_before:float confidence_after:float "
        "accuracy_before:float accuracy:float returned:int recovered:bool seconds:float training_seconds:float "
        "cost:float target:float remove:float redact:float target_in:float remove_in:float redact_in:float"
    ),
}
