"""A file of ids gives exactly the people whom it lists, or a refusal that names the line."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from unlearnlab import InputError
from unlearnlab.data.tables.id_lists import ids_in


@pytest.fixture
def read(tmp_path):
    def ids(content, people=()):
        (tmp_path / "ids").write_bytes(content if isinstance(content, bytes) else content.encode())
        return ids_in(tmp_path / "ids", "who", lambda each: each in people)

    return ids


@pytest.mark.parametrize(
    "text",
    [
        "```\n007\n008\n```\n",
        "```csv\nday,who\n1,007\n2,008\n```",
        "sep=,\n007\n008\n",
        "sep=;\r\nwho;fee\r\n007;1,5\r\n008;2\r\n",
        "\ufeff007\n\ufeff008\n",
        "007\r\n008\r\n\x1a",
        '"007" \n"008" \n',
        'who,note\n007,"rang twice,\n\nthen wrote"\n008\n',
        "day\twho\t\n1\t007\trang\n2\t008\t\n",
    ],
)
def test_what_surrounds_the_ids_is_no_part_of_them(read, text):
    assert read(text) == ["007", "008"]


def test_joined_files_give_the_ids_of_both(read):
    with pytest.warns(UserWarning, match="repeated header"):
        assert read("\ufeffwho\n007\n\ufeffwho\n008\n") == ["007", "008"]
    with pytest.warns(UserWarning, match="repeated header"):
        assert read("Ann Lee\nwho\n008\n", people=["Ann Lee"]) == ["Ann Lee", "008"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('006\n"007\n008\n009\n', "line 2 .* close its quote"),
        ('who,note\n007,"rang\n008,wrote\n009,"rang"\n', "line 2 .* close its quote"),
        ('"007\n008"\n', "line 1 .* several lines in one id"),
        ("name,who\nBob,006\nLee, Ann,007\n", "line 3 .* more cells than the header"),
        ("day,who\n1,007\n\n2,\n", "line 4 .* has no id"),
        ("Requests of March\n\nwho\n007\n", "line 1 .* above the header"),
        ("006\nday,who\n1,007\n", "line 1 .* a person's id, above the header"),
        ("# Exported on Monday\n007\n", "line 1 .* a comment"),
        ("who\n007\n#N/A\n", "line 3 .* a spreadsheet's error"),
        ("who\n-\n007\n", "line 2 .* a mark for a gap"),
        ("007\n\uff11\uff12\n", "line 2 .* full-width digits"),
        ("day|who\n1|007\n", "line 1 .* bars or spaces"),
        ("Who asked\nday who\n1 007\n", "line 1 .* bars or spaces"),
        ('{"who": "007"}\n', "line 1 .* JSON"),
        ("007\n008\u200b\n", "line 2 .* an invisible character"),
        ("007\n008".encode("utf-16-le"), "line 1 .* save the file as UTF-8"),
    ],
)
def test_a_line_that_would_be_misread_is_named_and_not_quoted(read, tmp_path, content, message):
    with pytest.raises(InputError, match=message) as refusal:
        read(content, people=["006"])
    assert "007" not in str(refusal.value).replace(str(tmp_path), "")


@pytest.mark.parametrize(
    ("text", "people", "ids"),
    [
        ("who 1\nwho 2\n", [], ["who 1", "who 2"]),
        ("who\nwho 1\n008\n", [], ["who 1", "008"]),
        ("who 1\n008\n", ["who 1"], ["who 1", "008"]),
        ("# 7\n[8]\n", ["# 7", "[8]"], ["# 7", "[8]"]),
        ('#7\nNA\n"Lee, Ann"\nauth0|12\nab\u200cc\n', [], ["#7", "NA", "Lee, Ann", "auth0|12", "ab\u200cc"]),
    ],
)
def test_odd_ids_stay_as_they_are(read, text, people, ids):
    assert read(text, people) == ids


def test_a_gap_in_parquet_is_refused(tmp_path):
    pq.write_table(pa.table({"who": ["007", None]}), tmp_path / "ids")
    with pytest.raises(InputError, match=r"a row of .* has no id"):
        ids_in(tmp_path / "ids", "who")
