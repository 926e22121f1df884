"""What MLflow imports to load a registered model. A copy of this file travels with each, beside unlearnlab's source.

The model reads raw rows as its training table was read, and MLflow would get in the way of that twice. It has no
public switch for either, so two of its functions are wrapped, and act as before for every other model.
"""

import io
import json
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.pyfunc import scoring_server
from mlflow.types import DataType

NAME = "unlearnlab_loader"  # of the copy
SOURCE = "unlearnlab.zip"

_pyfunc: Any = import_module("mlflow.pyfunc")  # as an attribute of mlflow, it may be a lazy stand-in
_validate = _pyfunc._validate_prediction_input
_invocations: Any = scoring_server.invocations


def _load_pyfunc(path: str) -> Any:
    """An installed unlearnlab comes first. The copy is only a part of it, and must not hide the rest."""
    if find_spec("unlearnlab") is None:
        sys.path.append(str(Path(path).resolve().parents[1] / "code" / SOURCE))
    from unlearnlab.erasure import serving

    return serving._load_pyfunc(path)


def _validate_others(data: Any, params: Any, input_schema: Any, params_schema: Any, flavor: Any = None) -> Any:
    """MLflow would refuse integers in a column of doubles, and a column's name in another letter case."""
    return _validate(data, params, None if flavor == NAME else input_schema, params_schema, flavor)


def _invocations_without_casts(data: Any, content_type: str, model: Any, input_schema: Any) -> Any:
    """The scoring server would refuse `?` for a number, and take the category `None` for a gap."""
    if getattr(model, "loader_module", None) != NAME:
        return _invocations(data, content_type, model, input_schema)
    from unlearnlab._errors import InputError

    kind, *options = content_type.split(";")
    if kind.strip() == "text/csv":
        data = _as_json(data, input_schema)
        content_type = ";".join(["application/json", *options])
    try:
        return _invocations(data, content_type, model, None)
    except MlflowException as error:
        if isinstance(error.__context__, InputError):  # which MLflow would call an unexpected error
            raise MlflowException.invalid_parameter_value(str(error.__context__)) from None
        raise


def _as_json(csv: bytes | str, signature: Any) -> str:
    """Columns that the signature calls strings are kept letter for letter."""
    from unlearnlab.data.tables.cells import fold

    content = csv.encode() if isinstance(csv, str) else csv
    texts = {fold(each.name) for each in signature.inputs if each.type == DataType.string}
    try:
        types = {name: str for name in pd.read_csv(io.BytesIO(content), nrows=0) if fold(name) in texts}
        rows = pd.read_csv(io.BytesIO(content), dtype=types, keep_default_na=False, na_values=[""], index_col=False)
    except ValueError as error:
        raise MlflowException.invalid_parameter_value(f"the rows are not CSV in UTF-8 ({error})") from None
    return json.dumps({"dataframe_split": rows.to_dict("split", index=False)})


if __name__ == NAME:
    _pyfunc._validate_prediction_input = _validate_others
    scoring_server.invocations = _invocations_without_casts
