"""The embedded server, among the user's own settings, behind a proxy, in a home that moves, and on a full disk."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from unlearnlab.deployments.embedded import server
from unlearnlab.store.home import Home

STUDY = """
import json, os, unlearnlab
before = dict(os.environ)
unlearnlab.run("tiny.yaml")
changed = [name for name in {*before, *os.environ} if before.get(name) != os.environ.get(name)]
from prefect.settings import get_current_settings
print(json.dumps([changed, str(get_current_settings().home), get_current_settings().api.url]))
"""
# Python ignores SIGXFSZ, so a write past the limit fails as one to a full disk does.
WITHOUT_ROOM = """
import resource, sys, psutil
from unlearnlab.deployments.embedded import Home, connected
sys.dont_write_bytecode = True

def fill_disk():
    for process in (psutil.Process(), *psutil.Process().children()):
        process.rlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

try:
    if sys.argv[1] == "before":
        fill_disk()
    with connected(Home.at(sys.argv[2])):
        from prefect import flow, get_run_logger
        flow(lambda: (fill_disk(), get_run_logger().info('lost')))()
except OSError as error:
    sys.exit(str(error))
"""


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def ours(changed):
    return [name for name in changed if name.upper().startswith(("PREFECT", "MLFLOW", "NO_PROXY"))]


@pytest.fixture
def shell(kit, tiny, tmp_path):
    (tmp_path / "tiny.yaml").write_text(json.dumps(tiny(seeds=1)))
    (tmp_path / "user").mkdir()
    return kit.Shell(tmp_path, PYTHONDONTWRITEBYTECODE="1")


def write_profile(folder, settings):
    lines = ['active = "mine"', "[profiles.mine]", *(f'{name} = "{value}"' for name, value in settings.items())]
    (folder / "user" / ".prefect").mkdir()
    (folder / "user" / ".prefect" / "profiles.toml").write_text("\n".join(lines))


@pytest.mark.long
def test_a_run_leaves_no_trace_in_the_process_and_its_home_can_move(shell, proxy, tmp_path):
    changed, prefect_home, address = json.loads(shell.python("-c", STUDY, **proxy))
    assert (ours(changed), prefect_home, address) == ([], str(tmp_path / "user" / ".prefect"), None)
    assert not (tmp_path / "user" / ".prefect").exists()

    moved = (tmp_path / ".unlearnlab").rename(tmp_path / "moved %41 ö?")
    shell.run("run", "tiny.yaml", "--set", "seeds=2", "--home", moved)
    assert not (tmp_path / ".unlearnlab").exists() and len(list(tmp_path.glob("moved*"))) == 1
    assert len(list(moved.glob("mlflow/artifacts/*/artifacts/index.html"))) == 2

    before = contents(moved)
    shutil.copytree(moved, tmp_path / "copy")
    shell.run("run", "tiny.yaml", "--set", "seeds=3", "--home", "copy")
    shell.run("remove", "tiny", "--home", "copy")
    assert contents(moved) == before and not list(tmp_path.glob("copy/mlflow/artifacts/*"))


def test_the_users_own_database_is_left_alone(shell, tmp_path):
    name = "PREFECT_API_DATABASE_CONNECTION_URL"
    theirs = f"sqlite+aiosqlite:///{tmp_path}/theirs.db"
    (tmp_path / ".env").write_text(f"{name}={theirs}\nPREFECT_SERVER_API_BASE_PATH=/elsewhere")
    (tmp_path / "prefect.toml").write_text(f'[server.database]\nconnection_url = "{theirs}"')
    (tmp_path / "pyproject.toml").write_text('[tool.prefect.results]\ndefault_storage_block = "s3/theirs"')
    write_profile(tmp_path, {name: theirs})
    changed, prefect_home, _ = json.loads(shell.python("-c", STUDY, PREFECT_SERVER_DATABASE_CONNECTION_URL=theirs))
    assert (ours(changed), prefect_home) == ([], str(tmp_path / "user" / ".prefect"))
    assert not (tmp_path / "theirs.db").exists() and (tmp_path / ".unlearnlab" / "prefect" / "prefect.db").exists()
    assert [each.name for each in (tmp_path / "user" / ".prefect").iterdir()] == ["profiles.toml"]


def test_a_profile_that_names_a_server_means_that_server(shell, kit, proxy, tmp_path):
    with server(Home(tmp_path / "server")) as wait:
        write_profile(tmp_path, settings := wait())
        shell.run("run", "tiny.yaml", **proxy)
        login = tuple(settings["PREFECT_API_AUTH_STRING"].split(":"))
        with closing(kit.Prefect(settings["PREFECT_API_URL"].removesuffix("/api"), auth=login)) as api:
            assert api.runs(flow_runs={"name": {"any_": ["tiny"]}})
    assert not (tmp_path / ".unlearnlab" / "prefect" / "prefect.db").exists()
    assert "your Prefect profile" in shell.run("deploy", code=2, PREFECT_CLIENT_MAX_RETRIES="0")


@pytest.mark.parametrize("moment", ["before", "during"])
def test_a_write_that_fails_inside_prefect_is_one_line(shell, moment):
    (line,) = shell.python("-c", WITHOUT_ROOM, moment, "home", code=1).splitlines()
    assert line.startswith("Prefect's folder") and "cannot be written (File too large)" in line


def test_a_new_homes_database_is_the_one_that_prefect_would_make(shell, tmp_path):
    def made(name, script):
        address = f"sqlite+aiosqlite:///{tmp_path / name}"
        shell.python("-c", script, PREFECT_SERVER_DATABASE_CONNECTION_URL=address)
        with closing(sqlite3.connect(tmp_path / name)) as database:
            schema = database.execute("select name, coalesce(sql, '') from sqlite_master").fetchall()
            tables = database.execute("select name from sqlite_master where type = 'table'").fetchall()
            return (
                {name: sorted(line.strip(", \t") for line in sql.splitlines()) for name, sql in schema},
                {table: database.execute(f'select count(*) from "{table}"').fetchone() for (table,) in tables},
                database.execute("select * from alembic_version").fetchall(),
            )

    quick = made("ours.db", "from unlearnlab.deployments.new_database import *; create(Path('ours.db'))")
    upgrade = "import asyncio, prefect.server.database as db; asyncio.run(db.provide_database_interface().create_db())"
    assert "flow_run" in quick[0] and quick == made("theirs.db", upgrade)
