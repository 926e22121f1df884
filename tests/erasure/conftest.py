import csv
from types import SimpleNamespace

import numpy as np
import pytest

from unlearnlab import ErasureService
from unlearnlab.store.home import Home

PLANTED = SimpleNamespace(identity="zq-planted-7731", number=73519.40625, category="quokkaville")


@pytest.fixture(scope="session")
def planted():
    return PLANTED


@pytest.fixture(scope="session")
def write_people():
    """Sixty people with eight rows each. A person's label is arbitrary, so a model can only memorise it."""

    def write(path, people=range(60), labels="abc"):
        rows = [["Who", "x0", "x1", "x2", "x3", "fee", "town", "y"]]
        for person in people:
            rng = np.random.default_rng(person)
            centre, label = rng.normal(size=4), labels[person % len(labels)]
            name, fee, town = (
                vars(PLANTED).values()
                if person == 0
                else (f"{person:03}", "?" if person % 7 == 0 else 5, "xyz"[person // 3 % 3])
            )
            rows += [[name, *(centre + rng.normal(0, 0.02, 4)).round(3), fee, town, label] for _ in range(8)]
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(rows)
        return path

    return write


@pytest.fixture
def settings(tmp_path, write_people):
    data = {"path": str(write_people(tmp_path / "people.csv")), "label": "y", "identity": "who"}
    model = {"hidden": [32, 32], "epochs": 40, "lr": 0.01}
    return {"name": "Pets", "data": data, "model": model, "method": "retrain", "max_drop": 1, "attacks": 2}


@pytest.fixture(scope="session")
def mlflow_folder(tmp_path_factory):
    """An empty MLflow database. Creating one takes seconds, and copying it does not."""
    from unlearnlab.store.tracking import opened

    with opened(home := Home(tmp_path_factory.mktemp("template"))):
        pass
    return home.folder("mlflow")


@pytest.fixture
def home(tmp_path, mlflow_folder, monkeypatch):
    (tmp_path / "home" / "mlflow").mkdir(parents=True)
    (tmp_path / "home" / "mlflow" / "mlflow.db").write_bytes((mlflow_folder / "mlflow.db").read_bytes())
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    return tmp_path / "home"


@pytest.fixture
def start(settings, home, prefect_server, monkeypatch):
    for name, value in prefect_server.items():
        monkeypatch.setenv(name, value)
    return lambda **keys: ErasureService.init(settings | keys, home=home)


@pytest.fixture(scope="session")
def people_in():
    def names(service, part):
        rows = service._vault.rows(service._vault.state().data).to_pydict()
        return list(
            dict.fromkeys(name for name, own in zip(rows["identity"], rows["part"], strict=True) if own == part)
        )

    return names


@pytest.fixture(scope="session")
def production(registered):
    return lambda service: registered(service._home, service.name)


@pytest.fixture
def direct(settings, home, monkeypatch):
    """As `start`, with a small model and without Prefect, for the tests that are not about the flow."""
    from unlearnlab._api import services
    from unlearnlab.store import releasing

    monkeypatch.setattr(services, "release", releasing.release)
    return lambda **keys: ErasureService.init(settings | {"model": {"hidden": [4], "epochs": 1}} | keys, home=home)


@pytest.fixture
def theirs(tmp_path):
    """A service with no data and no model, whose operator has one model in use."""
    settings = {"name": "Churn", "pipeline": {"identity": "customer", "models": ["old"]}}
    return ErasureService.init(settings, home=tmp_path / "theirs")
