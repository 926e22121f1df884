import time

import httpx
import pytest


@pytest.fixture
def api(prefect_server, monkeypatch):
    """Prefect's API. Runs in this process use that server."""
    for name, value in (prefect_server | {"UNLEARNLAB_WORKERS": "1"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    login = tuple(prefect_server["PREFECT_API_AUTH_STRING"].split(":"))
    with httpx.Client(base_url=prefect_server["PREFECT_API_URL"], auth=login, trust_env=False) as client:
        yield client


@pytest.fixture(scope="session")
def eventually():
    def wait(condition, seconds=240):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.1)
        return result

    return wait
