"""A service's models in MLflow's registry. The ledger decides what belongs there, and each call may be repeated."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow.pyfunc
from mlflow.entities import ViewType
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from unlearnlab._errors import InputError
from unlearnlab.erasure.vault import digest_of, files_in
from unlearnlab.store.home import Home
from unlearnlab.store.mirror import experiment_of
from unlearnlab.store.tracking import opened

ALIAS = "production"
_SERVICE, _RELEASE = "unlearnlab.service", "unlearnlab.release"


class Registry:
    def __init__(self, home: Home, name: str, service: str) -> None:
        """`service` is the service's random id, which marks what is its own on a shared server."""
        self._home, self._name, self._service = home, name, service
        logging.getLogger("mlflow").setLevel(logging.ERROR)
        os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
        with opened(home) as client:
            self._client = client

    def check_name(self) -> None:
        if self._client.search_registered_models(f"name = '{self._name}'"):
            raise InputError(f"name: MLflow already has a model called {self._name!r}; choose another name")

    def publish(self, release: int, folder: Path, scratch: Path, accuracy: float) -> tuple[int, str]:
        """Register the model in `folder` and give it the alias. Returns its version, and its files' digest."""
        client, tags = self._client, {_SERVICE: self._service, _RELEASE: str(release)}
        if not client.search_registered_models(f"name = '{self._name}'"):
            client.create_registered_model(self._name)
        found = self._versions().get(release)
        if found is None:
            run = client.create_run(
                experiment_of(client, self._home, self._experiment), tags=tags, run_name=f"release {release}"
            ).info
            with _scratch(scratch) as place:
                needs = [f"unlearnlab=={version('unlearnlab')}"]
                (place / "service").symlink_to(folder)
                mlflow.pyfunc.save_model(
                    str(place / "model"), "unlearnlab.erasure.serving", str(place / "service"), pip_requirements=needs
                )
                client.log_artifacts(run.run_id, str(place / "model"), "model")
            client.log_metric(run.run_id, "accuracy_test", accuracy, step=release)
            client.set_terminated(run.run_id)
            found = int(client.create_model_version(self._name, f"{run.artifact_uri}/model", run.run_id, tags).version)
        client.set_registered_model_alias(self._name, ALIAS, str(found))
        return found, self.production(scratch)[1]

    def production(self, scratch: Path) -> tuple[int, str]:
        """The version that has the alias, and the digest of its files as a client gets them."""
        found = self._client.get_model_version_by_alias(self._name, ALIAS)
        with _scratch(scratch) as place:
            get_artifact_repository(str(found.source), self._home.tracking_uri).download_artifacts("", str(place))
            (place / "registered_model_meta").unlink(missing_ok=True)  # which MLflow adds when a model is loaded
            return int(found.version), digest_of(files_in(place))

    def purge(self, keep: int) -> None:
        """Delete every version but this one, and their files, which deleting a version or a run would leave."""
        client = self._client
        for number in set(self._versions().values()) - {keep}:
            client.delete_model_version(self._name, str(number))
        kept = client.get_model_version(self._name, str(keep))
        experiments = [each.experiment_id for each in client.search_experiments(ViewType.ALL, max_results=50_000)]
        ours = f"tags.`{_SERVICE}` = '{self._service}'"
        for run in client.search_runs(experiments, ours, ViewType.ALL, max_results=50_000):
            files = get_artifact_repository(run.info.artifact_uri, self._home.tracking_uri)
            if run.info.run_id != kept.run_id and files.list_artifacts():
                files.delete_artifacts("model")

    @property
    def _experiment(self) -> str:
        return f"erasure: {self._name}"

    def _versions(self) -> dict[int, int]:
        """Release → version."""
        found = self._client.search_model_versions(f"name = '{self._name}' and tags.`{_SERVICE}` = '{self._service}'")
        return {int(each.tags[_RELEASE]): int(each.version) for each in found}


@contextmanager
def reachable() -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        raise OSError(f"MLflow failed ({error}); once it works, the same command goes on from here") from error


@contextmanager
def _scratch(parent: Path) -> Iterator[Path]:
    """Within the service's own folder, so that a copy which a crash leaves behind is found and removed."""
    parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=parent) as folder:
        yield Path(folder)
