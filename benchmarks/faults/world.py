"""What both kinds of service share in a sequence: made-up people, a search for their bytes, and running a command."""

import random
import re
import shutil
import struct
from collections import Counter
from contextlib import suppress
from functools import cache

import pyarrow as pa
import pyarrow.parquet as pq

from unlearnlab import ErasureService
from unlearnlab.erasure.backups import read_backup
from unlearnlab.erasure.ledger import stored_rows

NAME = "faults"
_NAMES = re.compile(rb"zq(\d+)(?:id|town)")


def id_of(person):
    return f"zq{person}id"


@cache
def number_of(person):
    """Irregular, so that no mean of other people's numbers is this one."""
    return random.Random(person).randrange(10**10 + 1, 10**11, 10) / 10**6


def write_people(path, people):
    """Each person has an id, a town and a number that occur nowhere else."""
    rows = [f"{id_of(each)},{number_of(each)},zq{each}town,{row},{each % 2}" for each in people for row in (0, 1)]
    path.write_text("\n".join(["who,fee,town,x,y", *rows]))
    return path


def people_under(folder, suspects):
    """Those of the `suspects` of whom any file has a trace, in its bytes or, if it is Parquet, once it is decoded."""
    numbers = {str(number_of(each)).encode(): each for each in suspects}
    numbers |= {struct.pack("d", number_of(each)): each for each in suspects}
    found = set()
    for path in (each for each in folder.rglob("*") if each.is_file()):
        content = path.read_bytes()
        if content.startswith(b"PAR1"):
            with suppress(pa.ArrowException, OSError):  # half a file cannot be decoded, but its bytes are searched
                content += repr(pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False).to_pydict()).encode()
        found |= set(map(int, _NAMES.findall(content)))
        found |= {person for form, person in numbers.items() if form in content}
    return found & set(suspects)


class Bench:
    """Runs commands, kills most of them, and keeps count."""

    def __init__(self, writes, folder, mlflow):
        self.folder = folder
        self.faults = Counter()  # by command and kind of write
        self.finished = 0
        self._writes = writes
        self._mlflow = mlflow
        self._lengths = {}  # command → the most writes that it has been seen to make

    def new_home(self, other_than=None):
        """Homes take turns at two places, since MLflow is slow to open a database at a path that is new to it."""
        home = self.folder / ("second" if other_than == self.folder / "first" else "first")
        shutil.rmtree(home, ignore_errors=True)
        shutil.copytree(self._mlflow, home / "mlflow")
        return home

    def run(self, rng, log, label, command, chance):
        """Whether the command ended well. It is killed with this `chance`, once its writes have been counted."""
        dies = rng.random() < chance
        share = rng.random()
        torn = int(2 ** rng.uniform(0, 20)) * (rng.random() < 0.25)
        log.append(label)
        kind = None
        if dies and label in self._lengths:
            fatal = 1 + int(share * (self._lengths[label] + 1))
            log[-1] += f", to be killed at write {fatal}"
            kind = self._writes.killed(command, fatal, torn)
            log[-1] += f" ({kind or 'it made fewer'})"
        else:
            self._lengths[label] = max(self._writes.counted(command), self._lengths.get(label, 0))
        if kind:
            self.faults[label.split()[0], kind] += 1
        self.finished += not kind
        return not kind


class Sequence:
    def __init__(self, bench, rng):
        self.bench = bench
        self.rng = rng
        self.log = []
        self.home = bench.new_home()
        self.outside = bench.folder / "outside"
        shutil.rmtree(self.outside, ignore_errors=True)
        self.outside.mkdir()
        self.backups = []

    @property
    def service(self):
        return ErasureService(NAME, home=self.home)

    def run(self, label, command, chance=0.9):
        return self.bench.run(self.rng, self.log, label, command, chance)

    def until_done(self, label, command, after_a_kill, chance=0.85):
        """As the manual says: after a crash, run the same command again."""
        while not self.run(label, command, chance):
            after_a_kill()

    def backup(self):
        path = self.outside / f"backup-{len(self.backups)}.zip"
        self.run("backup", lambda: self.service.backup(path), chance=0.5)
        if path.exists():  # then it must be whole, and a later restore finds out
            self.backups.append(path)

    def newest_ledger(self):
        path = self.outside / "ledger.sqlite"
        path.unlink(missing_ok=True)
        self.until_done("copy-ledger", lambda: self.service.copy_ledger(path), lambda: None, chance=0.4)
        return path

    def restore_from(self, backup, ledger):
        """If a backup was killed before its event, and nothing followed, the newest ledger is the backup's own."""
        if ErasureService.restore(backup, ledger=ledger, home=self.home)["unconfirmed"]:
            assert stored_rows(ledger) == read_backup(backup).rows, "the newest ledger was doubted"
            self.service.confirm()

    def lose_home(self):
        lost = self.home
        self.home = self.bench.new_home(other_than=lost)
        shutil.rmtree(lost)
