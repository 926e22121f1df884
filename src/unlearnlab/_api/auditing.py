"""Auditing an erasure service's method, with people who have not asked standing in for those who will.

The audit is a study's, planned and computed in this process. Its table and its store lie in the service's scratch
folder, so no row reaches the home's store, MLflow or Prefect, and a purge deletes whatever a crash leaves.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import TypeAdapter

from unlearnlab._errors import InputError
from unlearnlab.audit.assignment import MIN_CANDIDATES, MIN_ONE_RUN_CANDIDATES
from unlearnlab.audit.findings import Findings
from unlearnlab.audit.settings import Audit
from unlearnlab.audit.verdict import Verdict, verdict
from unlearnlab.data.dataset import features_of, is_raw, unencoded
from unlearnlab.data.images.column import images_of
from unlearnlab.data.split import Split
from unlearnlab.data.tables.settings import MISSING
from unlearnlab.erasure import audits
from unlearnlab.erasure.loading import everyone_who_asked
from unlearnlab.erasure.own_model import OwnModel
from unlearnlab.erasure.people import among, has_left, people_in
from unlearnlab.erasure.release import StoredModel, stored_model
from unlearnlab.erasure.settings import Policy
from unlearnlab.erasure.state import State
from unlearnlab.erasure.suppressing import AsServed
from unlearnlab.erasure.vault import Vault
from unlearnlab.erasure.workspace import workspace
from unlearnlab.methods.catalog import steps_of
from unlearnlab.methods.method import Method
from unlearnlab.models.external import AnyModel
from unlearnlab.models.trainer import one_thread
from unlearnlab.stages.machine import Machine
from unlearnlab.stages.split_data import load_split
from unlearnlab.stages.stage import compute
from unlearnlab.store.artifacts import Store
from unlearnlab.study.audit_jobs import audit_of
from unlearnlab.study.cell_jobs import CellJobs
from unlearnlab.study.cells import Cell
from unlearnlab.study.errors import validated
from unlearnlab.study.memory import Load, check_memory
from unlearnlab.study.plan import AuditPlan, Plan
from unlearnlab.study.settings import Study
from unlearnlab.study.sources import source_of
from unlearnlab.tasks.blocks import dealt

MOST_STAND_INS = 200  # unless more are asked for
_SHARE = 0.3  # of the training people: twice what a study forgets
_NAME = "method"  # in the plan, where the method's own name might be that of a control
_FINDINGS = TypeAdapter(Findings)


def audit(vault: Vault, models: int | None, stand_ins: int | None) -> dict[str, Any]:
    settings = validated(Audit, {} if models is None else {"models": models}, Path())
    with vault.lock():  # no purge may pass while the audit has a copy of the rows
        state = vault.between_releases()
        vault.keep_only(state.objects(state.kept))  # what an audit that was killed has left
        policy = Policy.model_validate(state.settings)
        model = stored_model(vault, state.production["model"])
        rows = vault.rows(state.data)
        rows = rows.filter(~among(rows, "person", everyone_who_asked(state)) & ~has_left(rows))
        split, stand_ins = _split(state, len(people_in(rows)), stand_ins, settings)
        digest = audits.digest_of(policy, model)
        with _opened(vault, model) as (training, folder), one_thread(), redirect_stdout(sys.stderr):
            data = _written(rows, state, isinstance(model, OwnModel), folder)
            keys = {"data": data, "model": training, "split": split, "seeds": [state.created["seed"] % 10**9]}
            study = Study.model_validate(keys | {"name": "audit", "device": "cpu", "audit": settings})
            found = _judged(study.model_copy(update={"methods": [_as_served(policy, model)]}), settings, folder)
        if digest != audits.digest_of(policy, model):
            raise InputError("the method's code or files changed during the audit; run it again")
        body = {
            "method": policy.method.label,
            "policy": digest,
            "verdict": found.verdict,
            "remaining": found.remaining if np.isfinite(found.remaining) else None,
            "attack": found.strongest.attack if found.strongest else None,
            "models": settings.models,
            "stand_ins": stand_ins,
            "differences": list(_differences(state, model, stand_ins)),
        }
        vault.append("audited", **body)
        return body | {"date": vault.state().audits[-1]["time"][:10]}


def _split(state: State, people: int, stand_ins: int | None, settings: Audit) -> tuple[Split, int]:
    """The service's own shares. Each model trains on half of the stand-ins, and then forgets those."""
    shares = state.created["split"]
    training = people - sum(max(1, round(share * people)) for share in shares.values())
    least = MIN_ONE_RUN_CANDIDATES if settings.one_run else MIN_CANDIDATES
    most = (training - 2) // 2 * 2  # someone must be retained
    if most < least:
        raise InputError(f"an audit needs {least + 2} people to train on, and the service has {training}; add data")
    if stand_ins is None:
        stand_ins = max(least, min(MOST_STAND_INS, 2 * round(_SHARE * training / 2)))
    if stand_ins % 2 or not least <= stand_ins <= most:
        raise InputError(f"stand-ins: give an even number from {least} to {most:,}")
    held_out = {part: max(1, round(share * people)) / people for part, share in shares.items()}
    return Split(**held_out, forget=stand_ins / 2 / training), stand_ins


@contextmanager
def _opened(vault: Vault, model: StoredModel) -> Iterator[tuple[AnyModel, Path]]:
    """The model's settings, and a folder in which all temporary files lie too."""
    if isinstance(model, OwnModel):
        with replace(model, saved={}).opened() as (functions, folder):
            yield functions.model_copy(update={"keep": "scores"}), folder
    else:
        with workspace(vault.scratch) as folder:
            yield model.training, folder


def _written(rows: pa.Table, state: State, external: bool, folder: Path) -> dict[str, Any]:
    """The `data` of a study that reads these rows as they are."""
    if "image" in rows.column_names:
        texts: dict[str, Any] = {name: np.array(rows[name].to_pylist()) for name in ("label", "person")}
        np.savez(path := folder / "rows.npz", images=images_of(rows).transpose(0, 2, 3, 1), **texts)
        return {"kind": "images", "path": path, "identity": "person"}
    source = state.created["source"]
    if is_raw(rows):
        table = features_of(rows)
        keys = {key: source.get(key) for key in ("identity", "identity_pattern")}
    elif external:  # synthetic people
        table = unencoded(rows)
        keys = {"identity": "identity"}
    else:
        table = features_of(rows)
        text = [field.name for field in table.schema if field.type == pa.string()]
        keys = {"label": source.get("label") or "label", "identity": source.get("identity") or "identity", "text": text}
        # The letter keeps a class as it is spelt, and in its place among the others.
        table = table.append_column(keys["label"], pa.array([f"c{each}" for each in rows["label"].to_pylist()]))
        table = table.append_column(keys["identity"], rows["identity"])
    pq.write_table(table, path := folder / "rows.parquet")
    return {"path": path, "not_missing": MISSING, **keys}


def _as_served(policy: Policy, model: StoredModel) -> Method:
    if policy.exact or isinstance(model, OwnModel):
        return policy.method.model_copy(update={"name": _NAME})
    return AsServed.model_validate({"name": _NAME, "steps": steps_of(policy.method), "policy": policy})


def _judged(study: Study, settings: Audit, folder: Path) -> Verdict:
    source = source_of(study.data, study.model_kind == "external")
    plan = Plan({}, Machine.here(cuda=False), [Load(study, source.size, "cpu")])
    check_memory(plan.loads)
    planned = audit_of(CellJobs(plan, Cell("", {}, study), source), settings)
    store = Store(str(folder / "store"))
    try:
        for wave in plan.waves(plan.needed_by(_deciding(planned))):
            for block in dealt(wave, 1):
                compute(store, block)
                if failure := next(filter(None, (store.manifest(job.key).failure for job in block)), None):
                    raise InputError(f"the audit has no verdict, since a model or the method failed: {failure}")
    finally:
        load_split.cache_clear()  # it has the rows
    method, start, *controls = (store.manifest(key).facts for key in _deciding(planned))
    findings = [_FINDINGS.validate_python(each["findings"]) for each in (method, start)]
    return verdict(findings[0], findings[1], settings, controls[0].get("obstacle") if controls else None)


def _deciding(planned: AuditPlan) -> list[Any]:
    """The keys of what the attacks found after the method and before it, and of any check of the controls."""
    found = [planned.results[name].membership for name in (_NAME, planned.references[_NAME])]
    return [*found, *filter(None, [planned.controls])]


def _differences(state: State, model: StoredModel, stand_ins: int) -> Iterator[str]:
    yield (
        f"Each of the audit's models was newly trained, and then forgot one batch of about {stand_ins // 2:,} people. "
        "A release may follow earlier ones, and take another number of people."
    )
    yield "People were dealt anew to training, validation and test, and no gate held any model back."
    if not isinstance(model, OwnModel):
        yield "The audit's models share one encoder, whose categories come from everyone."
    if state.created.get("adopted", not state.created["held_out_unseen"]):
        yield "The adopted model was not audited: the audit's were trained as a retraining is, without its weights."
