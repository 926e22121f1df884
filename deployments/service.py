"""`serve` and `worker`: the commands that stay up."""

import os
import re
import socket
import sys
from contextlib import ExitStack

from unlearnlab._environment import without_proxy
from unlearnlab._errors import InputError
from unlearnlab.deployments.child import Child
from unlearnlab.deployments.embedded import check_writable, required, started
from unlearnlab.deployments.guard import is_loopback
from unlearnlab.deployments.local_workers import LocalWorkers, stopped_together, until_stopped, watch
from unlearnlab.deployments.user_settings import user_settings
from unlearnlab.store.served import Served, claimed


def serve(local: LocalWorkers, host: str, port: int, mlflow_port: int) -> None:
    home = local.home
    login = _login(host)
    if os.environ.get("MLFLOW_TRACKING_URI", "").startswith("http"):
        raise InputError(
            "MLFLOW_TRACKING_URI names a server, and `serve` starts its own; unset it, or use your servers with "
            "`unlearnlab deploy` and `unlearnlab worker`"
        )
    check_writable(home)
    with until_stopped() as stack:
        announce = stack.enter_context(claimed(home.path))
        with ExitStack() as sockets:  # bound here, so that a busy port is found before anything starts
            prefect = sockets.enter_context(_listener(host, port, "--port"))
            mlflow = sockets.enter_context(_listener(host, mlflow_port, "--mlflow-port"))
            served = Served(_address(prefect), _address(mlflow), login)
            print("Starting Prefect, MLflow and the workers...", file=sys.stderr)
            servers = stopped_together(
                stack, [started("prefect", prefect, home, login), started("mlflow", mlflow, home, login)]
            )
        client = served.client_settings | {"PREFECT_HOME": str(home.folder("prefect"))}
        client |= without_proxy(served.host)
        local.machine  # noqa: B018 (found while the servers start)
        with Child("registering the deployments", ["register"], client, home.folder("logs") / "deploy.log") as deploy:
            for each in (servers[0], deploy):
                each.wait()
        workers = stopped_together(stack, local.cpu(client, erasure=True) + local.gpu(client))
        for each in (servers[1], *workers):
            each.wait()
        announce(served)
        print(f"Prefect: {served.prefect}\nMLflow: {served.mlflow}", flush=True)
        print(f"Logs are in {home.folder('logs')}. Ctrl-C stops everything.", file=sys.stderr)
        watch(workers, servers)


def worker(local: LocalWorkers, pool: str, erasure: bool) -> None:
    if erasure and pool != "cpu":
        raise InputError("--erasure: erasure runs on the cpu pool; add it to that pool's worker")
    client = required(local.home)
    with until_stopped() as stack:
        workers = stopped_together(stack, local.gpu(client) if pool == "gpu" else local.cpu(client, erasure))
        for each in workers:
            each.wait()
        print(f"Working for the {pool} pool of {client['PREFECT_API_URL']}", flush=True)
        print(f"Logs are in {local.home.folder('logs')}. Ctrl-C stops it.", file=sys.stderr)
        watch(workers)


def _login(host: str) -> str | None:
    login = user_settings().get("PREFECT_SERVER_API_AUTH_STRING")
    if login is not None and not re.fullmatch(r"[^:]+:.+", login):
        raise InputError("PREFECT_SERVER_API_AUTH_STRING must be USER:PASSWORD; correct it, or unset it")
    if not (login or is_loopback(host)):
        raise InputError(
            f"--host {host}: whoever reaches Prefect can run code here, so beyond loopback it needs a password; "
            "set PREFECT_SERVER_API_AUTH_STRING to USER:PASSWORD"
        )
    return login


def _listener(host: str, port: int, flag: str) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (")[0].lower()
        raise InputError(f"cannot listen on port {port} of {host} ({cause}); free it, or give another {flag}") from None


def _address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = socket.gethostname() if host in ("0.0.0.0", "::") else host
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
