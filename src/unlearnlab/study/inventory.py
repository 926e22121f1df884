"""What a store holds, and which studies use each artifact."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from graphlib import TopologicalSorter

from unlearnlab._files import PARTIAL
from unlearnlab.stages import NAMES
from unlearnlab.store import record
from unlearnlab.store.artifacts import DamagedError, File, Store, keys_in
from unlearnlab.store.keys import digest_of

# The store's folder may hold other things too. Only names of these forms, in these folders, are its own.
_FOLDERS = (*NAMES, "block", "record")
_KEY = r"\w+/[0-9a-f]{32}|record/[\w.-]+@\d{8}T\d{12}-[0-9a-f]{6}"
_NAME = re.compile(rf"({_KEY})(?:\.json|\+[0-9a-f]{{8}}\..+)")


@dataclass
class StoredStudy:
    """A study that has left a record."""

    slug: str
    name: str  # its slug, if no record is fit to tell
    runs: list[str] = field(default_factory=list)  # its records' keys, oldest first
    remains: list[str] = field(default_factory=list)  # of records that were half written, or half removed
    damaged: list[str] = field(default_factory=list)  # the runs that do not say what they used
    uses: set[str] = field(default_factory=set)


class Inventory:
    def __init__(self, store: Store) -> None:
        self.store = store
        # By key, with the manifest first. A partial file stands alone, under its own path.
        self.files: dict[str, list[File]] = defaultdict(list)
        for file in (file for folder in _FOLDERS for file in store.files(folder)):
            if found := _NAME.fullmatch(name := PARTIAL.sub("", file.path)):
                own = self.files[found[1] if name == file.path else file.path]
                own.insert(len(own) if "+" in file.path else 0, file)
        self.files = dict(self.files)
        self.studies: dict[str, StoredStudy] = {}  # by slug
        for key in sorted(key for key in self.files if key.startswith("record/")):
            self._add_run(key)
        self._users: dict[str, set[str]] = defaultdict(set)
        for study in self.studies.values():
            for key in study.uses:
                self._users[key].add(study.slug)
        self._by_digest = {key.partition("/")[2]: key for key in self._users}
        self._blocks = {key: self._recipes_in(key) for key in self.files if key.startswith("block/")}
        for key, recipes in self._blocks.items():  # a block is of use to a study that has all of its recipes
            self._users[key] = set.intersection(*map(self.users, recipes)) if recipes else set()
            for slug in self._users[key]:
                self.studies[slug].uses.add(key)

    def users(self, key: str) -> set[str]:
        return self._users.get(key, set())

    def size(self, keys: Iterable[str]) -> int:
        return sum(file.size for key in keys for file in self.files.get(key, ()))

    def own(self, study: StoredStudy) -> set[str]:
        """The artifacts that no other study uses."""
        return {key for key in study.uses if key in self.files and len(self.users(key)) == 1}

    def unused(self) -> set[str]:
        """What no readable record lists: the work of unfinished runs, and the remains of interrupted writes."""
        whole = {key for study in self.studies.values() for key in study.runs}
        return {key for key in self.files if not self.users(key) and key not in whole}

    def inputs(self, keys: Iterable[str]) -> dict[str, list[str]]:
        """What each is made from. Every key comes after its inputs."""
        found = {key: self._blocks[key] if key in self._blocks else self._inputs_of(key) for key in sorted(keys)}
        return {key: found[key] for key in TopologicalSorter(found).static_order() if key in found}

    def _add_run(self, key: str) -> None:
        slug = key.removeprefix("record/").partition("@")[0]
        study = self.studies.setdefault(slug, StoredStudy(slug, slug))
        if self.files[key][0].path != f"{key}.json":
            study.remains.append(key)
            return
        study.runs.append(key)
        try:
            study.name = self.store.manifest(key).facts["study"]
            study.uses.update(record.artifacts_of(self.store, key))
        except DamagedError:
            study.damaged.append(key)

    def _recipes_in(self, block: str) -> list[str]:
        """Format 1 kept its lists of jobs. Today one lasts only while a child flow needs it."""
        try:
            recipes = json.loads(self.store.read(block, "recipes.json"))
        except DamagedError:
            return []
        named = ({"version": 1} | {key: each[key] for key in ("step", "settings", "inputs")} for each in recipes)
        return [self._by_digest.get(digest_of(recipe), "") for recipe in named]

    def _inputs_of(self, key: str) -> list[str]:
        try:
            return keys_in(self.store.manifest(key).recipe.get("inputs", {}))
        except DamagedError:
            return []
