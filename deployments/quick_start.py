"""Runs a module as `python -m` does, with less garbage collection: python -m ... MODULE ARGUMENT...

Every server, worker and flow run starts through this, since the collector must be told before Prefect is imported.
"""

import runpy
import sys

from unlearnlab._startup import collect_less

if __name__ == "__main__":
    collect_less()
    runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)
