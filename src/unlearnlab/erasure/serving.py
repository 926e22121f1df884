"""The model that MLflow loads: raw rows in, answers out. Registered models import this module by its path."""

import json
from pathlib import Path
from typing import Any, Protocol

import pandas as pd
import pyarrow as pa


class Predictor(Protocol):
    @property
    def inputs(self) -> pa.Schema | tuple[int, ...]:
        """The columns that it reads, or the shape of an array of images, with -1 for any length."""

    @property
    def outputs(self) -> pa.Schema: ...

    @property
    def requirements(self) -> list[str]:
        """What it needs besides the libraries that reading rows does, each as name==version."""

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame: ...


def _load_pyfunc(path: str) -> Predictor:
    """MLflow's entry point."""
    return predictor_in(Path(path))


def predictor_in(folder: Path) -> Predictor:
    """Each kind is imported only here, since an external model's environment may have no torch."""
    if json.loads((folder / "model.json").read_bytes()).get("kind") == "external":
        from unlearnlab.erasure.served_external import ExternalPredictor

        return ExternalPredictor(folder)
    from unlearnlab.erasure.served_network import NetworkPredictor

    return NetworkPredictor(folder)
