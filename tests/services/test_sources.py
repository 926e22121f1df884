"""An erasure service for the example's gradient boosting, on Parquet in a real S3 bucket."""

import json
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"

# In a process of its own, since Arrow reads AWS's variables once. It starts no Prefect, which other tests cover.
SCRIPT = """
import json, sys
import mlflow.pyfunc, numpy as np, pandas as pd, pyarrow as pa, pyarrow.fs, pyarrow.parquet as pq
from unlearnlab import ErasureService, InputError
from unlearnlab._api import services
from unlearnlab.store import releasing
from unlearnlab.study import document

services.release = releasing.release
bucket, _ = pyarrow.fs.FileSystem.from_uri("s3://lab")

def stays(year, people):
    rng = np.random.default_rng(year)
    days = rng.integers(20, size=len(people))
    columns = {"encounter_id": range(len(people)), "patient_nbr": people, "days": days}
    columns |= {"postcode": rng.choice(["02134", "10001"], len(people)), "readmitted": np.where(days > 9, ">30", "NO")}
    pq.write_table(pa.table(columns), f"lab/stays/year={year}/part-0.parquet", filesystem=bucket)

def settings(path):
    keys = {"data.path": path, "model.code": f"{sys.argv[1]}/boosting.py", "model.params.trees": 10}
    return document.read(f"{sys.argv[1]}/boosting-service.yaml", keys)[0]

stays(2007, range(300))
stays(2008, range(200, 500))
bucket.open_output_stream("lab/stays/_SUCCESS").close()
with bucket.open_output_stream("lab/stays.csv") as file:
    file.write(b"patient_nbr,readmitted")
found = {"errors": []}
for path in ("s3://lab/nothing", "s3://lab/stays.csv"):
    try:
        ErasureService.init(settings(path), home="home")
    except InputError as error:
        found["errors"].append(str(error))

service = ErasureService.init(settings("s3://lab/stays/"), home="home")
service.request([250])
service.process()
bucket.delete_file("lab/stays/year=2007/part-0.parquet")
stays(2009, range(240, 260))
found["counts"] = service.refresh()
service.retrain()
found["people"] = service._vault.rows(service._vault.state().data)["identity"].unique().to_pylist()
found["problems"] = service.verify()
mlflow.set_tracking_uri(service._home.tracking_uri)
rows = pd.DataFrame({"days": [2, 17], "postcode": "02134", "year": 2009})
found["served"] = mlflow.pyfunc.load_model("models:/boosting@production").predict(rows)["label"].tolist()
print(json.dumps(found))
"""


def test_a_service_reads_and_refreshes_a_folder_of_parquet(kit, s3, tmp_path):
    found = json.loads(kit.Shell(tmp_path, **s3).python("-c", SCRIPT, EXAMPLES).splitlines()[-1])
    missing, other = found["errors"]
    assert "s3://lab/nothing as Parquet (there is nothing there)" in missing and "stays.csv as Parquet" in other
    assert found["counts"] == {"added": 19, "unchanged": 299, "left_out": 2, "gone": 299}
    assert set(map(int, found["people"])) == set(range(200, 500)) - {250}
    assert found["problems"] == [] and found["served"] == ["NO", ">30"]
    secret = s3["AWS_SECRET_ACCESS_KEY"].encode()
    assert not [each for each in (tmp_path / "home").rglob("*") if each.is_file() and secret in each.read_bytes()]
