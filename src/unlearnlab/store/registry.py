"""A service's models in MLflow's registry. The ledger decides what belongs there, and each call may be repeated."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow.pyfunc
from mlflow import MlflowClient
from mlflow.entities import Run, ViewType

from unlearnlab._environment import environment
from unlearnlab._errors import InputError
from unlearnlab._files import sync
from unlearnlab.erasure.vault import Vault, digest_of, files_in
from unlearnlab.store.home import Home
from unlearnlab.store.mirror import experiment_of
from unlearnlab.store.tracking import MlflowError, address_in, failure_of, files_of, holds_a_file, opened

ALIAS = "production"
_SERVICE = "unlearnlab.service"
_RELEASE = "unlearnlab.release"
_MODEL = "unlearnlab.model"


def claim_registry(home: Home, vault: Vault) -> None:
    """Refuse to release to an MLflow that is not this service's, or that a service in another home still uses."""
    state = vault.state()
    name = state.created["name"]
    address, _, first_home = state.created["registry"].removesuffix(")").partition(" (with the home ")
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

    def publish(self, release: int, folder: Path, scratch: Path, accuracy: float) -> tuple[int, str]:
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
            with _scratch(scratch) as place, environment({"MLFLOW_UV_AUTO_DETECT": "false"}):
                needs = [f"unlearnlab=={version('unlearnlab')}"]
                (place / "service").symlink_to(folder)
                mlflow.pyfunc.save_model(
                    str(place / "model"), "unlearnlab.erasure.serving", str(place / "service"), pip_requirements=needs
                )
                files_of(self.home, run.artifact_uri).log_artifacts(str(place / "model"), "model")
            client.log_metric(run.run_id, "accuracy_test", accuracy, step=release)
            client.set_terminated(run.run_id)
            source = address_in(self.home, f"{run.artifact_uri}/model")
            found = client.create_model_version(self.name, source, run.run_id, tags)
        client.set_registered_model_alias(self.name, ALIAS, found.version)
        self._sync(str(found.run_id))
        return self.production(scratch)

    def production(self, scratch: Path) -> tuple[int, str]:
        """The version that has the alias, and the digest of its files as a client gets them."""
        found = self.client.get_model_version_by_alias(self.name, ALIAS)
        source = str(found.source)
        if self.home.mlflow_database and source.startswith("file:") and address_in(self.home, source) != source:
            raise OSError(f"MLflow looks for it in another home, at {source}; `erasure retrain` releases one here")
        with _scratch(scratch) as place:
            files_of(self.home, source).download_artifacts("", str(place))
            (place / "registered_model_meta").unlink(missing_ok=True)  # which MLflow adds when a model is loaded
            return int(found.version), digest_of(files_in(place))

    def purge(self, keep: int) -> None:
        """Delete every version but this one, and their files, which deleting a version or a run would leave."""
        kept = self.client.get_model_version(self.name, str(keep))
        for each in self._versions():
            if int(each.version) != keep:
                self.client.delete_model_version(self.name, each.version)
        for run in (each.info for each in self._runs() if each.info.run_id != kept.run_id):
            if holds_a_file(files := files_of(self.home, run.artifact_uri), "model"):
                files.delete_artifacts("model")
                self._sync(run.run_id)
                if holds_a_file(files, "model"):  # S3 can deny a delete without an error
                    raise MlflowError(
                        f"an earlier model is still at {run.artifact_uri}/model after it was deleted, so no request "
                        "is erased yet; allow deletes there"
                    )

    def releases_held(self) -> set[int]:
        """The numbers of the releases whose models still have a file."""
        held = (run for run in self._runs() if holds_a_file(files_of(self.home, run.info.artifact_uri), "model"))
        return {int(run.data.tags[_RELEASE]) for run in held}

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


@contextmanager
def _scratch(parent: Path) -> Iterator[Path]:
    """Within the service's own folder, so that a copy which a crash leaves behind is found and removed."""
    parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=parent) as folder:
        yield Path(folder)
