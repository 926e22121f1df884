"""A service's models in MLflow's registry. The ledger decides what belongs there, and each call may be repeated."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow.pyfunc
import numpy as np
import pyarrow as pa
from mlflow import MlflowClient
from mlflow.entities import Run, RunInfo, ViewType
from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, ColSpec, DataType, Schema, TensorSpec

from unlearnlab._environment import environment
from unlearnlab._errors import InputError
from unlearnlab._files import sync
from unlearnlab.erasure.state import State
from unlearnlab.erasure.vault import Vault, digest_of, files_in
from unlearnlab.store import loader
from unlearnlab.store.home import Home
from unlearnlab.store.mirror import experiment_of
from unlearnlab.store.tracking import MlflowError, address_in, failure_of, files_of, holds_a_file, opened

ALIAS = "production"
_SERVICE = "unlearnlab.service"
_RELEASE = "unlearnlab.release"
_MODEL = "unlearnlab.model"


def claim_registry(home: Home, vault: Vault, state: State) -> None:
    """Refuse to release to an MLflow that is not this service's, or that a service in another home still uses."""
    name = state.created["name"]
    address, first_home = state.registry
    if home.has_own_mlflow and address == f"sqlite:///{first_home}/mlflow/mlflow.db":
        return  # it is moved and copied with the home
    if address != home.mlflow_address:  # a purge would find nothing to delete, while the old models went on serving
        raise InputError(
            f"the models of {name} are in MLflow at {address}, and this command would use {home.mlflow_address}; "
            "set MLFLOW_TRACKING_URI as it was at `init`"
        )
    owner = Home(Path(state.home or first_home or home.path))
    if owner != home and owner.vault(name).exists and not (home.served and home.served.mlflow == address):
        raise InputError(
            f"this home is a copy of {owner.path}, and a release would delete that one's models from MLflow at "
            f"{address}; run the command there, or first delete that home"
        )
    if state.home != str(home.path):
        vault.append("located", home=str(home.path))


@contextmanager
def registry_of(home: Home, name: str, service: str) -> Iterator["Registry"]:
    """`service` is the service's random id, which marks what is its own on a shared server."""
    try:
        with opened(home) as client:
            yield Registry(client, home, name, service)
    except Exception as error:
        if isinstance(error, MlflowError) or type(error).__module__.startswith("boto"):  # S3's come as they are
            raise MlflowError(f"{failure_of(home, error)}; once it works, the same command goes on") from error
        raise


@dataclass(frozen=True)
class Registry:
    client: MlflowClient
    home: Home
    name: str
    service: str

    def exists(self) -> bool:
        return bool(self.client.search_registered_models(f"name = '{self.name}'"))

    def check_name(self) -> None:
        if self.exists():
            raise InputError(f"name: MLflow already has a model called {self.name!r}; choose another name")

    def publish(self, release: int, folder: Path, scratch: Path, metrics: dict[str, float]) -> tuple[int, str]:
        """Register the model in `folder` and give it the alias. Returns its version, and its files' digest."""
        client = self.client
        # After a home is restored from a backup, a shared MLflow may have another model under the same release.
        tags = {_SERVICE: self.service, _RELEASE: str(release), _MODEL: folder.name}
        if not self.exists():
            client.create_registered_model(self.name)
        found = next((each for each in self._versions() if tags.items() <= each.tags.items()), None)
        if found is None:
            experiment = experiment_of(client, self.home, f"erasure: {self.name}")
            run = client.create_run(experiment, tags=tags, run_name=f"release {release}").info
            with _scratch(scratch) as place:
                files_of(self.home, run.artifact_uri).log_artifacts(str(_saved(folder, place)), "model")
            for name, value in metrics.items():
                client.log_metric(run.run_id, name, value, step=release)
            with environment({"MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true"}):
                client.set_terminated(run.run_id)
            found = client.create_model_version(self.name, self._source(run), run.run_id, tags)
        client.set_registered_model_alias(self.name, ALIAS, found.version)
        self._sync(str(found.run_id))
        return self.production(scratch)

    def production(self, scratch: Path) -> tuple[int, str]:
        """The version that has the alias, and the digest of its files as a client gets them."""
        found = self.client.get_model_version_by_alias(self.name, ALIAS)
        source = str(found.source)
        if source.startswith("runs:/"):
            run, _, path = source.removeprefix("runs:/").partition("/")
            source = f"{self.client.get_run(run).info.artifact_uri}/{path}"
        if self.home.mlflow_database and source.startswith("file:") and address_in(self.home, source) != source:
            raise OSError(f"MLflow looks for it in another home, at {source}; `erasure retrain` releases one here")
        with _scratch(scratch) as place:
            files_of(self.home, source).download_artifacts("", str(place))
            (place / "registered_model_meta").unlink(missing_ok=True)  # which MLflow adds when a model is loaded
            return int(found.version), digest_of(files_in(place))

    def purge(self, keep: int) -> None:
        """Delete every version but this one."""
        kept = self.client.get_model_version(self.name, str(keep))
        versions = [each for each in self._versions() if int(each.version) != keep]
        self._delete(versions, [each for each in self._runs() if each.info.run_id != kept.run_id])

    def withdraw(self, before: int) -> None:
        """Take the alias away, and delete the releases that are numbered below `before`."""
        if self.exists():
            everyone = self.client.search_model_versions(f"name = '{self.name}'")
            if any(each.tags.get(_SERVICE) != self.service for each in everyone):
                raise InputError(
                    f"MLflow already has a model called {self.name!r} that is not this service's; use another MLflow"
                )
            self.client.delete_registered_model_alias(self.name, ALIAS)
        versions = [each for each in self._versions() if int(each.tags[_RELEASE]) < before]
        self._delete(versions, [each for each in self._runs() if int(each.data.tags[_RELEASE]) < before])

    def releases_held(self) -> set[int]:
        """The numbers of the releases whose models still have a file."""
        held = (run for run in self._runs() if holds_a_file(files_of(self.home, run.info.artifact_uri), "model"))
        return {int(run.data.tags[_RELEASE]) for run in held}

    def _source(self, run: RunInfo) -> str:
        """A path would hold on this machine only, so the run stands in for it, and each client asks where that is."""
        here = address_in(self.home, run.artifact_uri)
        elsewhere = self.home.mlflow_database and here != run.artifact_uri  # a SQLite file that several homes share
        return (
            f"runs:/{run.run_id}/model" if run.artifact_uri.startswith("file:") and not elsewhere else f"{here}/model"
        )

    def _delete(self, versions: Iterable[Any], runs: Iterable[Run]) -> None:
        """The runs' models go file by file, since deleting a version or a run would leave them."""
        for each in versions:
            self.client.delete_model_version(self.name, each.version)
        for run in (each.info for each in runs):
            if holds_a_file(files := files_of(self.home, run.artifact_uri), "model"):
                files.delete_artifacts("model")
                self._sync(run.run_id)
                if holds_a_file(files, "model"):  # S3 can deny a delete without an error
                    raise MlflowError(
                        f"an earlier model is still at {run.artifact_uri}/model after it was deleted, so no request "
                        "is erased yet; allow deletes there"
                    )

    def _versions(self) -> list[Any]:
        return self.client.search_model_versions(f"name = '{self.name}' and tags.`{_SERVICE}` = '{self.service}'")

    def _runs(self) -> list[Run]:
        experiments = [each.experiment_id for each in self.client.search_experiments(ViewType.ALL, max_results=50_000)]
        return self.client.search_runs(experiments, f"tags.`{_SERVICE}` = '{self.service}'", ViewType.ALL, 50_000)

    def _sync(self, run: str) -> None:
        """MLflow does not wait for the disk, and the ledger is about to rely on what it wrote or deleted here."""
        if (folder := self.home.mlflow_files / run).exists():
            for path in (*folder.rglob("*"), folder, *folder.parents[:2]):
                sync(path)


def _saved(folder: Path, place: Path) -> Path:
    """The service's model in `folder` as an MLflow model, in a new folder under `place`."""
    from unlearnlab.erasure.serving import predictor_in
    from unlearnlab.store import packing

    predictor = predictor_in(folder)
    (place / "service").symlink_to(folder)
    with environment({"MLFLOW_UV_AUTO_DETECT": "false"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*input example was not provided")  # which would be someone's row
        mlflow.pyfunc.save_model(
            str(place / "model"),
            loader.NAME,
            str(place / "service"),
            packing.write_code(place),
            signature=ModelSignature(_schema(predictor.inputs), _schema(predictor.outputs)),
            pip_requirements=packing.requirements(predictor),
        )
    return place / "model"


def _schema(columns: pa.Schema | tuple[int, ...]) -> Schema:
    if isinstance(columns, tuple):
        return Schema([TensorSpec(np.dtype(np.float32), columns)])
    return Schema([ColSpec(_type(each.type), each.name) for each in columns])


def _type(kind: pa.DataType) -> DataType | AnyType:
    """Integers are doubles too, since MLflow's own can hold no gap."""
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return DataType.double
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return DataType.datetime
    if pa.types.is_dictionary(kind):
        return _type(kind.value_type)
    plain = {"string": DataType.string, "binary": DataType.binary, "bool": DataType.boolean}
    return plain.get(str(kind).removeprefix("large_")) or AnyType()


@contextmanager
def _scratch(parent: Path) -> Iterator[Path]:
    """Within the service's own folder, so that a copy which a crash leaves behind is found and removed."""
    parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=parent) as folder:
        yield Path(folder)
