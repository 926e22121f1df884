"""A refusal from within a task. tests/services/test_serve_forms.py has those of a flow, and of Prefect itself."""

import pytest

from unlearnlab import InputError
from unlearnlab.deployments.embedded import connected
from unlearnlab.store.home import Home


@pytest.mark.parametrize(("kind", "tracebacks"), [(InputError, False), (ZeroDivisionError, True)])
def test_only_an_unforeseen_error_logs_a_traceback(prefect_server, monkeypatch, tmp_path, kind, tracebacks):
    for name, value in prefect_server.items():
        monkeypatch.setenv(name, value)
    message = "data.label: 100% of it is empty; choose another"
    with connected(Home(tmp_path)):
        from prefect import flow, get_client, task
        from prefect.client.schemas.filters import LogFilter

        @task
        def load():
            raise kind(message)

        state = flow(lambda: load.submit().result(), name="refused")(return_state=True)
    with connected(Home(tmp_path)), get_client(sync_client=True) as client:  # the first block sent its logs as it ended
        log = client.read_logs(LogFilter(flow_run_id={"any_": [state.state_details.flow_run_id]}))
    for of_task in (True, False):
        messages = [each.message for each in log if bool(each.task_run_id) == of_task]
        assert any("Traceback" in each for each in messages) == tracebacks
        assert (message in messages) != tracebacks
