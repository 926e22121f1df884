"""The order in which the automations of our Prefect server see events. The server loads this module by its name.

Prefect holds a run's event back until it has seen the one before, and forgets on a restart which it has seen. Every
interrupted run would then wait out its limit of 15 minutes. One process both changes our runs' states and reads the
events about that, so they come in order anyway.
"""

from prefect.server.events.ordering import memory
from prefect.server.events.schemas.events import ReceivedEvent


class CausalOrdering(memory.CausalOrdering):
    async def wait_for_leader(self, event: ReceivedEvent) -> None:
        if not event.event.startswith("prefect.flow-run."):
            await super().wait_for_leader(event)
