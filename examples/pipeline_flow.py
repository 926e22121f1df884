"""A team's own training job, which gives the erasure service its ids and nothing else.

    unlearnlab erasure init examples/pipeline.yaml
    python examples/pipeline_flow.py customers.csv models

The table has the columns `customer` and `churned`, and any others are numbers. The rows stay inside one task, since
Prefect stores a flow's parameters, and its logs.
"""

import hashlib
import json
import sys
import uuid
from pathlib import Path

import numpy as np
import pandas as pd

from unlearnlab import ErasureService, InputError  # before Prefect, whose telemetry it turns off

# isort: split
from prefect import flow, task


@task(persist_result=False)
def train_and_record(service: str, table: Path, folder: Path) -> Path:
    erasure = ErasureService(service)
    rows = pd.read_csv(table, dtype={"customer": str})  # as text, so that 007 does not become 7
    rows = rows[~rows["customer"].isin(erasure.leave_out(rows["customer"]))]

    inputs = rows.drop(columns=["customer", "churned"]).assign(bias=1)
    weights = np.linalg.lstsq(inputs.to_numpy(float), rows["churned"].to_numpy(float))[0]
    content = json.dumps(dict(zip(inputs, weights, strict=True))).encode()

    model = folder.resolve() / f"{uuid.uuid4().hex}.json"
    folder.mkdir(parents=True, exist_ok=True)
    model.write_bytes(content)
    try:
        digest = hashlib.sha256(content).hexdigest()
        erasure.record_release(address=str(model), digest=digest, trained_on=rows["customer"])
    except InputError:  # a model that is refused must not be kept
        model.unlink()
        raise
    return model


@task
def retire(service: str, earlier: list[str]) -> None:
    """Only now do the requests become `erased`. A real job would first point its server at the new model."""
    for address in earlier:
        if not Path(address).is_absolute():  # retiring it would state a deletion that did not happen
            raise ValueError(f"this flow deletes only local files; delete {address}, and run `erasure retire`")
        Path(address).unlink(missing_ok=True)
    ErasureService(service).retire(earlier)


@flow(name="train without those who asked")
def train(table: Path, folder: Path, service: str = "churn") -> Path:
    earlier = ErasureService(service).open_release()["models"]
    try:
        # If someone asks while the model trains, recording is refused, and the second try leaves them out.
        model = train_and_record.with_options(retries=1)(service, table, folder)
    except Exception:
        ErasureService(service).abandon_release()
        raise
    if earlier:
        retire(service, earlier)
    return model


if __name__ == "__main__":
    print(train(Path(sys.argv[1]), Path(sys.argv[2])))
