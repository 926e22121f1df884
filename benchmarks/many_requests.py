"""The cost of a request for one id as a ledger grows, as a ratio to that in a new service, measured in one run.

    python benchmarks/many_requests.py [--requests 1000000]

Times are CPU seconds. A command's time includes starting Python; a call's does not. The service holds no model, so
every request is open, and then one release erases them all. A service with a model also reads its own rows.
"""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import count
from pathlib import Path

from unlearnlab import ErasureService


def command(home, *words, status=0):
    def spent():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start = spent()
    done = subprocess.run([sys.executable, "-m", "unlearnlab", "--home", home, "erasure", *words], capture_output=True)
    assert done.returncode == status, done.stderr
    return spent() - start


def one_id(service, home, names):
    """The median of three commands, and of 21 calls."""
    calls = []
    for _ in range(21):
        start = time.process_time()
        service.request([next(names)])
        calls.append(time.process_time() - start)
    commands = [command(home, "request", service.name, next(names)) for _ in range(3)]
    return statistics.median(commands), statistics.median(calls)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=1_000_000)
    size = parser.parse_args().requests
    names = (f"single-{each}" for each in count())
    with tempfile.TemporaryDirectory() as home:
        service = ErasureService.init({"name": "many", "pipeline": {"models": []}}, home=home)
        first = one_id(service, home, names)

        def show(title, times):
            ratios = [now / then for now, then in zip(times, first, strict=True)]
            print(f"{title:44} {times[0]:5.2f} s ({ratios[0]:.2f}×)  {1000 * times[1]:5.1f} ms ({ratios[1]:.2f}×)")

        print(f"{'A request for one id':44} {'command':16} call")
        show("in a new service", first)
        for start, end in ((0, size // 10), (size // 10, size)):
            service.request(range(start, end))
            show(f"after {end:,} requests", one_id(service, home, names))
        service.open_release()
        service.record_release(address="model", digest="0" * 64, trained_on=["a", "b"])
        show("after a release that erased them", one_id(service, home, names))
        show("for one who was erased", one_id(service, home, map(str, count())))
        for words in (("status", "many"), ("receipt", "many", "0"), ("verify", "many")):
            print(f"{words[0]} of {size:,} requests: {command(home, *words):.1f} s")
        (long := Path(home, "ids.txt")).write_text("\n".join(map(str, range(5_000_000))))
        print(f"Refusing a file of 5,000,000 ids: {command(home, 'request', 'many', '--file', long, status=2):.1f} s")


if __name__ == "__main__":
    main()
