"""Creating Prefect's database for a new home, which would be half of the time that its server takes to start there.

Prefect runs its migrations through an asynchronous driver, which passes each of some 30,000 calls between threads.
This runs the same migrations in memory and on one thread. Prefect has no public interface for that.
"""

import warnings
from pathlib import Path

import sqlalchemy
from alembic.runtime.environment import EnvironmentContext
from alembic.runtime.migration import MigrationStep
from alembic.script import ScriptDirectory
from prefect.server.database import provide_database_interface
from prefect.server.database.alembic_commands import alembic_config

from unlearnlab._files import drafted


def create(path: Path) -> None:
    config = alembic_config()
    prefect = provide_database_interface()
    scripts = ScriptDirectory.from_config(config)
    scripts.version_locations = [str(prefect.orm.versions_dir)]
    steps = [MigrationStep.upgrade_from_script(scripts.revision_map, each) for each in scripts.walk_revisions()][::-1]
    with (
        warnings.catch_warnings(action="ignore"),
        sqlalchemy.create_engine("sqlite://").connect() as database,
        EnvironmentContext(config, scripts, fn=lambda *_: steps) as migrations,
    ):
        migrations.configure(
            database, target_metadata=prefect.Base.metadata, render_as_batch=True, transaction_per_migration=True
        )
        migrations.run_migrations()
        database.commit()
        with drafted(path, durable=True) as draft:
            database.exec_driver_sql("vacuum into ?", (str(draft),))
