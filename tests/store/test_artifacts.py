import json

import pytest

from unlearnlab import InputError
from unlearnlab.store.artifacts import DamagedError, Manifest, Store
from unlearnlab.store.keys import digest_of, slug


@pytest.fixture
def store(tmp_path):
    store = Store(str(tmp_path))
    store.put("train/a", Manifest({"accuracy": 0.5}), {"weights": b"123456"})
    return store


def test_writing_twice_is_harmless(store, tmp_path):
    store.put("train/a", Manifest({"accuracy": 0.5}), {"weights": b"123456"})
    assert store.read("train/a", "weights") == b"123456"
    assert store.keys("train") == ["train/a"] and len(list(tmp_path.glob("train/*"))) == 2


@pytest.mark.parametrize("pattern", ["*.json", "*.weights"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(path.read_bytes()[:3]),
        lambda path: path.write_bytes(path.read_bytes().replace(b"0.5", b"0.9").replace(b"123456", b"123956")),
    ],
)
def test_damage_is_a_miss(store, tmp_path, pattern, damage):
    damage(next(tmp_path.glob(f"train/{pattern}")))
    assert not store.has("train/a", verify=True)
    with pytest.raises(DamagedError, match="run the study again"):
        store.read("train/a", "weights")


def test_presence_is_told_by_size_without_reading_a_file(store, tmp_path):
    (weights := next(tmp_path.glob("train/*.weights"))).write_bytes(b"654321")
    assert store.has("train/a") and store.manifest("train/a").facts == {"accuracy": 0.5}
    weights.write_bytes(b"1234567")
    assert not store.has("train/a")


def test_a_newer_format_is_refused_and_not_overwritten(store, tmp_path):
    path = tmp_path / "train" / "a.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 2}))
    with pytest.raises(InputError, match="newer unlearnlab"):
        store.has("train/a")


def test_names():
    assert digest_of({"a": 1, "b": 2}) == digest_of({"b": 2, "a": 1})
    names = ["demo", "Demo", "../demo", "de/mo", "de mo", "..", "研究", "x" * 200]
    assert len({slug(name).lower() for name in names}) == len(names)
    assert all("/" not in slug(name) and slug(name)[0] != "." and len(slug(name)) < 64 for name in names)
