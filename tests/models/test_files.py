"""The files that a user's model or method reads."""

import shutil

import pytest

from unlearnlab import InputError
from unlearnlab.methods.custom import Custom
from unlearnlab.models.code import fingerprint
from unlearnlab.models.settings import CustomModel
from unlearnlab.study.errors import validated


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "study" / "train" / "inner").mkdir(parents=True)
    for name in ("own.py", "base.pt", "train/inner/part.bin"):
        (tmp_path / "study" / name).write_text("1")
    return tmp_path / "study"


@pytest.fixture(params=[(CustomModel, "factory"), (Custom, "function")], ids=["model", "method"])
def read(request, folder):
    kind, key = request.param
    return lambda place=folder, **keys: validated(kind, {key: "own.py:f", **keys}, place)


@pytest.mark.parametrize(
    ("keys", "name"),
    [
        ({"params": {"base": "base.pt"}}, "base.pt"),
        ({"params": {"deep": [{"er": ["base.pt"]}]}}, "base.pt"),
        ({"params": {"base": "./train"}}, "train/inner/part.bin"),
        ({"params": {"base": "train"}}, "train/inner/part.bin"),
        ({"files": ["base.pt"]}, "base.pt"),
    ],
)
def test_a_file_counts_by_its_bytes_and_not_by_its_place(read, folder, keys, name):
    settings = read(**keys)
    before = settings.content()
    assert type(settings).model_validate(settings.model_dump(mode="json")).content() == before  # as a worker reads it
    assert read(shutil.copytree(folder, folder.with_name("copy")), **keys).content() == before
    (folder / name).write_text("2")
    assert read(**keys).content() != before


def test_code_gets_the_paths_of_files_and_its_plain_words_unchanged(read, folder):
    words = {"mode": "train", "separator": "/", "here": ".", "log": "own.py", "prompt": "long " * 999, "nul": "\0"}
    settings = read(params={"base": "base.pt", **words}, outputs=["log"])
    assert settings.params == {"base": str(folder / "base.pt"), **words}
    assert settings.files == [str(folder / "base.pt"), str(folder / "train")]


def test_a_choice_of_tuning_counts(folder):
    method = validated(Custom, {"function": "own.py:f", "ranges": {"base": {"choices": ["base.pt", None]}}}, folder)
    assert method.searched()["base"].choices == [str(folder / "base.pt"), None]
    assert method.files == [str(folder / "base.pt")]


def test_a_method_that_names_no_file_keeps_the_key_of_format_1(folder):
    method = validated(Custom, {"function": "own.py:f", "params": {"act": "relu"}}, folder)
    code = fingerprint(f"{folder / 'own.py'}:f")
    assert method.content() == {
        "kind": "custom",
        "function": code,
        "params": {"act": "relu"},
        "batch_size": 128,
        "version": 1,
    }


def test_a_missing_file_or_one_that_a_worker_may_not_load_is_refused(read, folder, monkeypatch):
    with pytest.raises(InputError, match=r"files: there is no file .*gone\.pt"):
        read(files=["gone.pt"])
    (folder.parent / "outside.pt").write_text("1")
    monkeypatch.setenv("UNLEARNLAB_ALLOW_CODE", str(folder))
    assert read(params={"base": "base.pt"}).content()
    with pytest.raises(InputError, match=r"outside\.pt is not in a folder.*--allow-code"):
        read(params={"base": "../outside.pt"}).content()


def test_a_factory_that_changes_its_params_builds_the_same_model_each_time(folder):
    (folder / "net.py").write_text(
        "from torch import nn\n"
        "def build(features, classes, sizes):\n"
        "    sizes.insert(0, features)\n"
        "    sizes.append(classes)\n"
        "    return nn.Sequential(*map(nn.Linear, sizes, sizes[1:]))\n"
    )
    settings = validated(CustomModel, {"factory": "net.py:build", "params": {"sizes": [7]}}, folder)
    state = settings.network(5, 3).initial(0)
    assert [tuple(value.shape) for value in state.values()] == [(7, 5), (7,), (3, 7), (3,)]
    assert settings.params == {"sizes": [7]}
