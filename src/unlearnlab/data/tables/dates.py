"""Dates in their usual spellings, as days since 1970-01-01 UTC."""

import calendar
import re
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from unlearnlab._errors import InputError
from unlearnlab.data.tables.cells import Column, fold, matches

MONTHS = {
    spelling.lower(): f"{number}"
    for number in range(1, 13)
    for spelling in (calendar.month_name[number], calendar.month_abbr[number])
} | {"sept": "9"}
MONTH = "|".join(MONTHS)
DAY = r"\d\d?(?:st|nd|rd|th)?"
YEAR = r"(?:\d{4}|\d\d)"
DATE = "|".join(
    [
        r"\d{4}[-/.]\d\d?[-/.]\d\d?",
        rf"\d\d?[-/]\d\d?[-/]{YEAR}",
        r"\d\d?\. ?\d\d?\. ?\d{4}|\d\d\.\d\d\.\d\d",  # 1.2.10 is a version
        rf"{DAY}[-. ]*(?:{MONTH})[-., ]*{YEAR}",
        rf"(?:{MONTH})[-. ]+{DAY}[-, ]+{YEAR}",
    ]
)
TIME = r"(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?)\s?([ap]m)?\s?(?:utc|gmt|z)?([+-]\d\d(?::?\d\d)?)?"
MOMENT = rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?({DATE})(?:(?:t|,? +){TIME})?"
_MOMENT = re.compile(MOMENT, re.IGNORECASE)
_PARTS = re.compile(rf"\d+|{'|'.join(sorted(MONTHS, key=len, reverse=True))}")


def find_dates(column: Column) -> NDArray[np.bool_]:
    """Which distinct values are spelt like a date."""
    return matches(column.values, f"(?i:{MOMENT})")


def to_days(column: Column, order: str | None) -> NDArray[np.float64]:
    """Days for each distinct value, in the user's order or the only one that suits the whole column."""
    texts = column.values.to_pylist()
    orders = [order] if order else ["dmy", "mdy"]
    if matches(column.values, r"\d{4}.*").all():
        orders = ["ymd"]
    readings = [np.array([_days(text, candidate) for text in texts]) for candidate in orders]
    best = min(readings, key=lambda days: int(np.isnan(days).sum()))
    if np.isnan(best).any():
        raise InputError(
            f"data.date_order: column {column.name!r} has {column.cite(np.isnan(best))}, which is not a date "
            "in the order of the others. Correct it, set data.date_order, or add the column to data.text."
        )
    for other in readings:
        if not np.isnan(other).any() and (other != best).any():
            raise InputError(
                f"data.date_order: column {column.name!r} has {column.cite(other != best)}, where the day "
                "or the month could come first. Set data.date_order to dmy, mdy or ymd."
            )
    return best


def short_year_notes(column: Column, days: NDArray[np.float64]) -> list[str]:
    """Show how a two-digit year was read, since its century is a convention."""
    short = ~matches(column.values, r"[^:]*\d{4}.*")
    if not short.any():
        return []
    day = np.datetime64(int(np.floor(days[short.argmax()])), "D")
    return [f"Column {column.name!r} has two-digit years, taken as 1969 to 2068: {column.cite(short)} is {day}."]


def serial_notes(column: Column, numbers: NDArray[np.float64]) -> list[str]:
    """A spreadsheet's date that has lost its format is a count of days, which no rule can tell from a number."""
    if not re.search(r"\b(date|dob)\b", fold(column.name)) or not ((numbers > 1_000) & (numbers < 80_000)).all():
        return []
    example = column.cite(numbers == numbers[0])
    return [f"Column {column.name!r} is read as numbers, such as {example}. If they are dates, save them as dates."]


def _days(text: str, order: str) -> float:
    match = _MOMENT.fullmatch(text)
    if match is None:
        return np.nan
    date, hour, rest, half, zone = match.groups("")
    year, month, day = _year_month_day(date.lower(), order)
    hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour or 0)
    try:
        moment = datetime.fromisoformat(f"{year:04}-{month:02}-{day:02}T{hours:02}{rest}{zone}")
    except ValueError:
        return np.nan
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / 86_400


def _year_month_day(date: str, order: str) -> tuple[int, int, int]:
    parts = _PARTS.findall(date)
    if parts[0] in MONTHS:
        order = "mdy"
    elif parts[1] in MONTHS:
        order = "dmy"
    elif len(parts[0]) == 4:
        order = "ymd"
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
    return century + int(year), int(MONTHS.get(month, month)), int(day)
