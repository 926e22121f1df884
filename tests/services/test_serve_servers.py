"""The servers of `unlearnlab serve`. The last test stops them, so this is the last of the files that share them."""

import json
import signal

import httpx
import psutil


def test_run_uses_the_server_and_a_run_from_before_the_home_moved_shows_in_both(served):
    again = served.shell.run("run", "tiny.yaml", "--set", "name=earlier")
    assert again == served.earlier.replace("/elsewhere/", "/.unlearnlab/")
    assert len(served.api.runs(flow_runs={"name": {"any_": ["earlier"]}})) == 2
    run = json.loads((served.home / "reports" / "earlier" / ".published.json").read_text())["mlflow"][1]
    report = httpx.get(f"{served.mlflow}/get-artifact", params={"run_id": run, "path": "index.html"}, trust_env=False)
    assert report.is_success and "earlier" in report.text and not (served.folder / "elsewhere").exists()


def test_only_its_own_pages_on_loopback_can_use_it(served):
    tree = psutil.Process(served.process.pid).children(recursive=True)
    listening = [each for process in tree for each in process.net_connections() if each.status == "LISTEN"]
    assert {each.laddr.ip for each in listening} == {"127.0.0.1"}
    for address in (f"{served.prefect}/api/health", f"{served.mlflow}/health"):
        headers = [{}, {"Origin": "http://other.test"}, {"Host": "other.test"}]
        assert [httpx.get(address, headers=each, trust_env=False).status_code for each in headers] == [200, 403, 403]


def test_what_cannot_start_says_why(served):
    assert f"already running at {served.prefect}" in served.shell.run("serve", code=2)
    assert "--port" in served.shell.run("serve", "--home", "other", "--port", served.ports[0], code=2)
    assert "needs a password" in served.shell.run("serve", "--home", "other", "--host", "0.0.0.0", code=2)


def test_sigterm_stops_everything(served):
    tree = psutil.Process(served.process.pid).children(recursive=True)
    served.process.send_signal(signal.SIGTERM)
    assert served.process.wait(90) == 0
    assert not [each for each in psutil.wait_procs(tree, 10)[1] if each.status() != psutil.STATUS_ZOMBIE]
    assert not (served.home / "serve.json").exists()
