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
