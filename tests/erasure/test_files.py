"""A service whose tables come in archives and workbooks."""

import zipfile

import pandas as pd
import pytest

from unlearnlab import InputError


def test_each_file_has_its_own_member_or_sheet(start, settings, write_people, tmp_path):
    with zipfile.ZipFile(tmp_path / "people.zip", "w") as archive:
        archive.write(settings["data"]["path"], "january.csv")
        archive.write(write_people(tmp_path / "more.csv", range(60, 63)), "february.csv")
    with pd.ExcelWriter(tmp_path / "later.xlsx") as book:
        for sheet, people in {"March": range(63, 65), "April": [65]}.items():
            rows = pd.read_csv(write_people(tmp_path / "more.csv", people), dtype={"Who": str})
            rows.to_excel(book, sheet_name=sheet, index=False)
    data = settings["data"] | {"path": str(tmp_path / "people.zip"), "member": "january.csv"}
    service = start(data=data, model={"hidden": [8], "epochs": 1})

    with pytest.raises(InputError, match="not clear which member"):
        service.add(tmp_path / "people.zip")
    assert service.add(tmp_path / "people.zip", member="february.csv")["added"] == 24
    assert service.add(tmp_path / "later.xlsx", sheet="April")["added"] == 8
    assert service.add(tmp_path / "more.csv") == {"added": 0, "left_out": 0, "repeated": 8}

    pd.DataFrame({"who": ["007", "065", "063"]}).to_excel(tmp_path / "asked.xlsx", index=False)
    assert [row["state"] for row in service.request(file=tmp_path / "asked.xlsx")] == [
        "pending",
        "pending",
        "not_found",
    ]


def test_a_pattern_and_bins_hold_for_requests_later_rows_and_serving(start, production, tmp_path):
    def write(name, mice):
        rows = [(f"{mouse}_{k}", k, mouse - 300) for mouse in mice for k in range(1, 4)]
        pd.DataFrame(rows, columns=["id", "x", "level"]).to_json(tmp_path / name, orient="records", lines=True)
        return tmp_path / name

    data = {"path": str(write("mice", range(300, 320))), "label": "level", "identity": "id"}
    service = start(data=data | {"bins": 2, "identity_pattern": r"(\d+)_"}, model={"hidden": [8], "epochs": 1})
    with pytest.raises(InputError, match="identity_pattern"):
        service.request(["309_2"])
    assert [(row["state"], row["rows"]) for row in service.request(["309"])] == [("pending", 3)]
    assert service.add(write("more", [309, 330, 340])) == {"added": 6, "left_out": 3, "repeated": 0}

    service.retrain()
    held = service._vault.rows(service._vault.state().data).to_pydict()
    labels = dict(zip(held["identity"], held["label"], strict=True))
    assert labels == {
        str(n): "under 10" if n < 309 else "10 and over" for n in [*range(300, 309), *range(310, 320), 330, 340]
    }
    answer = production(service).predict(pd.DataFrame({"x": [1.0]}))
    assert set(answer) == {"label", "probability_under 10", "probability_10 and over"}
