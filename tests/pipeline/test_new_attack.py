"""An attack is one new file and one line of the catalog. This adds one to a copy of the package."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from mlflow import MlflowClient

import unlearnlab
from unlearnlab.store.home import Home

ATTACK = '''
from typing import ClassVar, Literal

from pydantic import Field

from unlearnlab.audit.attack import MembershipAttack
from unlearnlab.audit.evidence import by_pair, members_first


class RawMargin(MembershipAttack):
    """The margin itself, with no reference models."""

    citation: ClassVar[str] = "Yeom et al. 2018"

    kind: Literal["raw_margin"] = "raw_margin"
    ceiling: float = Field(default=50.0, description="Margins above this count as equal.")

    def scorer(self, evidence):
        margins = by_pair(evidence.by_identity(evidence.margins).clip(max=self.ceiling))
        return lambda first_is_member: members_first(margins, first_is_member)
'''
SCRIPT = """
import json, unlearnlab
from unlearnlab.study.form import Form
from unlearnlab.study.settings import Study

print(unlearnlab.run("study.json", home="home"), json.dumps(Form(Study).schema()), sep="\\n")
"""


def test_it_reaches_the_views_the_report_the_form_and_mlflow(api, tiny, computed, made, tmp_path):
    package = tmp_path / "copy" / "unlearnlab"
    source = Path(unlearnlab.__file__).parent
    shutil.copytree(source, package)
    for part in ("flows", "tasks", "deployments"):
        shutil.copytree(source.parents[1] / part, package / part)
    (package / "audit" / "raw_margin.py").write_text(ATTACK)
    catalog = package / "audit" / "catalog.py"
    catalog.write_text(catalog.read_text().replace('    "rmia",\n', '    "rmia",\n    "raw_margin",\n'))

    home = Home(tmp_path / "home")
    audit = {"models": 8, "permutations": 39}
    computed(tiny(attacks=["lira"], audit=audit, seeds=1), home.path)
    (tmp_path / "study.json").write_text(json.dumps(tiny(attacks=["lira", "raw_margin"], audit=audit, seeds=1)))
    environment = os.environ | {"PYTHONPATH": str(package.parent)}
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    terminal, _, form = done.stdout.rstrip().rpartition("\n")

    sql = "select method, value from audits where attack = 'raw_margin' and level = 'identity' and metric = 'auc'"
    aucs = {row["method"]: row["value"] for row in unlearnlab.query(sql, home=home.path).to_pylist()}
    assert aucs.keys() == {"full", "gold", "finetune"}
    assert made(unlearnlab.query("from stages", home=home.path)).keys() == {"attack"}  # it trained nothing
    assert re.search(r"\nmethod +lira +raw_margin\n", terminal)
    assert "raw_margin identity AUC" in (home.report_folder("tiny") / "index.html").read_text()
    assert "Margins above this count as equal." in form
    client = MlflowClient(home.tracking_uri)
    (run,) = client.search_runs([client.get_experiment_by_name("tiny").experiment_id], "params.method = 'full'")
    assert run.data.metrics["audit/raw_margin_identity_auc"] == aucs["full"]
