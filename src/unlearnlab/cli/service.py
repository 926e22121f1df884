"""`serve`, `worker` and `deploy`: one function per command, with its help as its docstring."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from unlearnlab.deployments.local_workers import LocalWorkers


def add_commands(command: Callable[[Callable[[Namespace], int | None]], ArgumentParser]) -> None:
    serving = command(serve)
    serving.add_argument(
        "--host",
        default="127.0.0.1",
        help="the address to listen on; beyond loopback, it needs a password (default: 127.0.0.1)",
    )
    serving.add_argument(
        "--port", type=int, default=4200, metavar="N", help="the port of Prefect's UI and API (default: 4200)"
    )
    serving.add_argument(
        "--mlflow-port", type=int, default=5000, metavar="N", help="the port of MLflow's UI and API (default: 5000)"
    )
    working = command(worker)
    working.add_argument(
        "--pool",
        required=True,
        choices=("cpu", "gpu"),
        help="the pool to take runs from; the gpu pool trains and unlearns",
    )
    working.add_argument("--erasure", action="store_true", help="also run the erasure services of this home")
    for each in (serving, working):
        each.add_argument(
            "--folder", type=Path, default=Path(), help="where runs find studies and data (default: here)"
        )
        each.add_argument(
            "--allow-code",
            type=Path,
            action="append",
            default=[],
            metavar="FOLDER",
            help="a folder from which runs may load your code; it can be repeated",
        )
    command(deploy)


def serve(options: Namespace) -> None:
    """Start Prefect, MLflow and a worker for each pool, and register the deployments."""
    from unlearnlab.deployments import service

    service.serve(_local_workers(options), options.host, options.port, options.mlflow_port)


def worker(options: Namespace) -> None:
    """Take runs from a pool of the server at PREFECT_API_URL."""
    from unlearnlab.deployments import service

    service.worker(_local_workers(options), options.pool, options.erasure)


def deploy(options: Namespace) -> None:
    """Register the pools, deployments, schedules and automations on the server at PREFECT_API_URL."""
    from unlearnlab.deployments.embedded import connected, required
    from unlearnlab.store.home import Home

    address = required(home := Home.at(options.home))["PREFECT_API_URL"]
    with connected(home):
        from unlearnlab.deployments.register import register

        print(f"Registered on {address}:", *register(), sep="\n  ")


def _local_workers(options: Namespace) -> "LocalWorkers":
    from unlearnlab.deployments.local_workers import LocalWorkers
    from unlearnlab.store.home import Home

    return LocalWorkers(Home.at(options.home), options.folder, options.allow_code)
