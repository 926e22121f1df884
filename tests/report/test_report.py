import csv
import io
import re
from html.parser import HTMLParser

import pytest
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont

from unlearnlab.report import drawing
from unlearnlab.report.page import write_report
from unlearnlab.report.table import Table
from unlearnlab.report.terminal import as_text
from unlearnlab.store.summary import Mean, over_seeds

HOSTILE = "=<script>$\\x{_%&[\x1b"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def record(tiny, computed, tmp_path_factory):
    methods = [
        {"kind": "neggrad", "name": HOSTILE},
        {"kind": "finetune", "name": "wild", "optimizer": "sgd", "lr": 1e30},
    ]
    attacks = ["loss_mia", {"kind": "loss_mia", "matched": True}, "lira", "probe", "two_model", "distance"]
    keys = {"attacks": attacks, "audit": {"models": 8, "permutations": 39}, "sweep": {"data.kl": [3, 10]}}
    return computed(tiny(name=HOSTILE, methods=methods, **keys), tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="module")
def folder(record, tmp_path_factory):
    return write_report(record, tmp_path_factory.mktemp("report")).parent


def test_the_page_stands_alone_and_keeps_text_as_text(folder):
    page = Page(folder / "index.html")
    assert not {"script", "link", "iframe"} & {tag for tag, _ in page.tags}
    assert all(
        attrs.get("src", "data:").startswith("data:") and attrs.get("href", "#")[0] == "#" for _, attrs in page.tags
    )
    assert sum(tag == "img" for tag, _ in page.tags) == len(list(folder.glob("figures/*.png")))
    assert HOSTILE in page.text


def test_verdicts_come_first_and_failures_are_shown(folder, record):
    text = Page(folder / "index.html").text
    order = ("Finding:", "Verdicts by data.kl", "Not tried: rmia", "Reasons", "With weights", "Means over 2 seeds")
    assert sorted(order, key=text.index) == list(order)
    assert text.count("Not tried: rmia") == 1
    assert "wild failed in both settings" in text and text.count("wild failed: it diverged") == 1


def test_every_figure_is_exported_twice(folder):
    swept = ("strongest_auc", "lira_identity_auc", "delta_forgetting_score", "mia_accuracy", "accuracy_test")
    names = {
        "summary",
        "roc",
        "identities",
        "tradeoff",
        "entanglement",
        "data",
        *(f"{each}_by_data_kl" for each in swept),
    }
    assert {path.stem for path in folder.glob("figures/*")} == names
    for name in names:
        assert (folder / "figures" / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert b"/Type3" not in (folder / "figures" / f"{name}.pdf").read_bytes()


def test_exported_numbers_are_the_records(folder, record):
    def read(name):
        with (folder / "tables" / f"{name}.csv").open(newline="") as file:
            return {(row["Cell"], row["Method"]): row for row in csv.DictReader(file)}

    mean, row = (
        over_seeds(record)["data.kl=10", HOSTILE]["accuracy_test"],
        read("comparison")["data.kl=10", f"'{HOSTILE}"],
    )
    assert [float(row[f"Test accuracy{end}"]) for end in ("", " low", " high")] == [mean.value, mean.low, mean.high]
    full = [row for row in record.rows("audits") if (row["cell"], row["method"]) == ("data.kl=3", "full")]
    lows = {row["attack"]: row["low"] for row in full if (row["level"], row["metric"]) == ("identity", "auc")}
    verdict = read("verdicts")["data.kl=3", "full"]
    assert float(verdict["Strongest AUC low"]) == lows[verdict["Attack"]]
    assert {attack: float(read("grid")["data.kl=3", "full"][f"{attack} low"]) for attack in ("lira", "probe")} == {
        attack: lows[attack] for attack in ("lira", "probe")
    }


def test_latex_keeps_text_as_text():
    lines = Table("t", "", ["Δ a_b", "x"], [[HOSTILE, Mean(-0.25, -0.5, 0.0)]]).latex().splitlines()
    assert lines[2] == r"{}$\Delta$ a\_b & x \\"
    assert lines[4] == (
        r"{}=\textless{}script\textgreater{}\$\textbackslash{}x\{\_\%\&[  & $-$0.250 {\scriptsize [$-$0.500, 0.000]} \\"
    )


def test_the_terminal_shows_controls_verdicts_and_failures(record):
    text = as_text(record)
    assert "\x1b" not in text
    assert re.search(r"\nwild +failed\n", text)
    assert re.search(r"gold +(no_leak_found|inconclusive|leaks) +(lira|probe) +0\.\d{3} \[.* kept ", text)


def test_a_later_report_removes_its_own_stale_files_and_no_others(tiny, computed, tmp_path):
    (tmp_path / "out" / "figures").mkdir(parents=True)
    (tmp_path / "out" / "figures" / "mine.png").write_text("mine")
    bare = tiny(
        methods=[], attacks=[], seeds=1, data={"classes": 2, "attributes": [{}], "rows_per_class": 50}, split={}
    )
    write_report(computed(bare | {"sweep": {"model.hidden": [[4], [4, 4]]}}, tmp_path), tmp_path / "out")
    assert (tmp_path / "out" / "figures" / "accuracy_test_by_model_hidden.png").exists()
    write_report(computed(bare, tmp_path), tmp_path / "out")
    assert {path.stem for path in tmp_path.glob("out/figures/*")} == {"mine", "comparison", "data"}


def test_a_study_in_which_full_diverges_still_has_a_page(tiny, computed, tmp_path):
    record = computed(tiny(model={"optimizer": "sgd", "lr": 1e30, "epochs": 2}, sweep={"data.kl": [3, 9]}), tmp_path)
    assert "its control gold failed" in Page(write_report(record, tmp_path / "out")).text


def test_a_letter_that_the_small_font_lacks_comes_from_the_whole_one():
    def ink(text, **font):
        figure = Figure((1, 0.4))
        figure.text(0.1, 0.3, text, **font)
        pixels = io.BytesIO()
        figure.savefig(pixels, format="rgba")
        return pixels.getvalue()

    with drawing.styled():
        assert "DejaVuSans.ttf" not in findfont(FontProperties())
        for text in ("Δ 0.5", "Жук"):
            assert ink(text) == ink(text, family="DejaVu Sans") != ink("")
