"""A key says whether the kernel or torch trained a model, and a worker does as the key says."""

from dataclasses import replace

import pytest

from unlearnlab._errors import InputError
from unlearnlab.models.kernel import choice
from unlearnlab.models.kernel.choice import runnable_paths
from unlearnlab.stages.keys import WEIGHTS
from unlearnlab.stages.machine import Machine
from unlearnlab.stages.stage import compute
from unlearnlab.store.home import Home
from unlearnlab.study import document
from unlearnlab.study.planner import make_plan

pytestmark = pytest.mark.skipif(not runnable_paths(), reason="the kernel was not built")
SWITCH = "UNLEARNLAB_KERNEL"


def plan_of(study, machine=None):
    return make_plan(*document.read(study, None), machine)


def weights_of(plan, folder):
    """Of the first seed's models."""
    store = Home(folder).store
    for job in plan.jobs.values():
        compute(store, [job])
    return [store.read(model.weights, WEIGHTS) for model in plan.cells[0].seeds[0].models.values()]


def test_a_key_names_the_kernel_and_its_version_but_not_its_path(tiny, monkeypatch):
    plans = []
    for path in runnable_paths():
        monkeypatch.setenv(SWITCH, path)
        plans.append(plan_of(tiny()))
    assert all(plan.jobs.keys() == plans[0].jobs.keys() for plan in plans)
    later = plan_of(tiny(), replace(plans[0].machine, kernel=99))
    monkeypatch.setenv(SWITCH, "off")
    for other in (later, plan_of(tiny())):
        kept = {job.name for key, job in other.jobs.items() if key in plans[0].jobs}
        assert kept == {"fit", "sample", "split"}


def test_the_kernel_changes_no_key_of_a_model_that_torch_trains(tiny, tmp_path):
    (tmp_path / "own.py").write_text("def build(features, classes): ...\n")
    machine = Machine(True, "2.13.0", "2.3.0", 1)
    for study in (tiny(device="cuda"), tiny(model={"kind": "custom", "factory": f"{tmp_path}/own.py:build"})):
        assert plan_of(study, machine).jobs.keys() == plan_of(study, machine.without_kernel()).jobs.keys()


def test_a_worker_with_the_kernel_trains_in_torch_if_the_plan_says_so(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv(SWITCH, "off")
    plan = plan_of(tiny(seeds=1))
    in_torch = weights_of(plan, tmp_path / "off")
    monkeypatch.setenv(SWITCH, runnable_paths()[0])
    assert weights_of(plan, tmp_path / "on") == in_torch
    assert set(weights_of(plan_of(tiny(seeds=1)), tmp_path / "on")).isdisjoint(in_torch)


def test_a_worker_without_the_planned_kernel_is_refused(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv(SWITCH, runnable_paths()[0])
    plan = plan_of(tiny(seeds=1))
    with pytest.raises(InputError, match="planned for cpu_kernel-99_"):
        weights_of(plan_of(tiny(seeds=1), replace(plan.machine, kernel=99)), tmp_path)
    monkeypatch.setenv(SWITCH, "off")
    with pytest.raises(InputError, match="this worker has cpu_torch-"):
        weights_of(plan, tmp_path)


def test_a_worker_with_the_kernel_also_waits_on_the_queue_of_one_without():
    machine = Machine(True, "2.13.0+cu130", "2.3.0", 1)
    assert machine.queues == ["cuda_kernel-1_torch-2.13.0+cu130_numpy-2.3.0", "cuda_torch-2.13.0+cu130_numpy-2.3.0"]
    assert list(map(Machine.named, machine.queues)) == [machine, machine.without_kernel()]
    assert machine.without_kernel().queues == machine.queues[1:]


def test_a_missing_kernel_is_reported_once_and_an_unknown_path_is_refused(monkeypatch):
    monkeypatch.delenv(SWITCH, raising=False)
    monkeypatch.setattr(choice, "runnable_paths", tuple)
    choice.warn_if_absent.cache_clear()
    with pytest.warns(UserWarning, match="install a C compiler") as caught:
        choice.warn_if_absent()
        choice.warn_if_absent()
    assert len(caught) == 1
    assert Machine.here().kernel is None
    monkeypatch.setenv(SWITCH, "avx2")
    with pytest.raises(InputError, match=r"use one of: off$"):
        Machine.here()
