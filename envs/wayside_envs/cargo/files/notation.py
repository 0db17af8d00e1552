"""Numbers and dates as a table spells them. What has two readings is an error, unless the table shows which."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import NamedTuple

from wayside_envs.cargo.files.tables import shown
from wayside_envs.errors import InputError

MAX_HOURS = 30_000
"""Larger numbers are a spreadsheet's serial numbers for dates, up to MAX_SERIAL."""
MAX_SERIAL, SERIAL_ZERO = 80_000, datetime(1899, 12, 30)
CURRENCY = "[$€£¥]"
MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905
CLOCK = r"\d{1,2}:[0-5]\d(?::[0-5]\d)?(?: ?[ap]m)?"
_DATE = r"(?:\d{1,4}|[a-z]{3,9})(?:[-/]|\.? ?)(?:(?<=[-/. ])\d{1,2}|(?<![a-z])[a-z]{3,9})(?:[-/]|[.,] ?| )\d{1,4}"

Moment = float | date
"""Hours from the start, a day, or a `datetime`."""

_WHOLE = r"(?:[1-9]\d{0,2}([%s '\u2019])\d{3}(?:\1\d{3})*|\d+)"
_NUMBERS = {
    mark: re.compile(rf"[-+]?(?:{_WHOLE % thousands}(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?")
    for mark, thousands in (".,", ",.")
}
_DATED = re.compile(rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?({_DATE})(?:,?[ t]({CLOCK}))?")


class Notation(NamedTuple):
    """It reads text that is folded. None is a habit that is not known."""

    decimal_mark: str | None = None
    day_first: bool | None = None
    has_commas: bool = False
    """Whether commas separate the cells, so that 1.234 is no thousand."""

    def seen_in(self, cells: Iterable[str]) -> "Notation":
        """With the habits that these cells show, if they agree."""
        marks: set[str] = set()
        orders: set[bool | None] = set()
        for cell in set(cells):
            if len(numbers := _numbers(re.sub(f"{CURRENCY}|%", "", cell).strip())) == 1:
                marks.update(numbers)
            elif not numbers and len(days := dates_meant(cell)) == 1:
                orders.update(days.keys() - {None})
        return self._replace(
            decimal_mark=self.decimal_mark or (marks.pop() if len(marks) == 1 else None),
            day_first=orders.pop() if self.day_first is None and len(orders) == 1 else self.day_first,
        )

    def number(self, text: str) -> float:
        numbers = _numbers(text)
        if not numbers:
            raise InputError(f"{shown(text)} is not a number")
        if len(set(numbers.values())) == 1:
            return numbers.popitem()[1]
        if mark := self.decimal_mark or ("." if self.has_commas and "." in text else None):
            return numbers[mark]
        low, high = sorted(numbers.values(), key=abs)
        raise InputError(
            f"{shown(text)} could be {low:g} or {high:g}; set decimal_mark to point or comma in settings.csv"
        )

    def duration(self, text: str) -> float:
        """Hours, from `12.5` or `12:30`."""
        if clock := re.fullmatch(r"(\d{1,5}):([0-5]\d)(?::([0-5]\d))?", text):
            return sum(int(part or 0) / 60**place for place, part in enumerate(clock.groups()))
        return {"daily": 24.0, "weekly": 168.0}.get(text) or self.number(text)

    def moment(self, text: str) -> Moment:
        if re.fullmatch(r"0\d[\d.,]*", text):
            raise InputError(f"{shown(text)} could be hours or a time of day; write a time of day like 06:30")
        if _numbers(text) or re.fullmatch(r"\d+:[\d:]+", text):
            if MAX_HOURS < (hours := self.duration(text)) <= MAX_SERIAL and ":" not in text:
                moment = SERIAL_ZERO + timedelta(minutes=round(hours * 24 * 60))
                return moment if hours % 1 else moment.date()
            if hours > MAX_HOURS:
                raise InputError(
                    f"{shown(text)} is past {MAX_HOURS:,} hours; if it is a date, write it like 2027-03-31"
                )
            if hours < 0:
                raise InputError(f"{shown(text)} is negative")
            return hours
        days = dates_meant(text)
        if not days:
            raise InputError(f"{shown(text)} is neither hours nor a date like 2027-03-31 18:00")
        if len(set(days.values())) == 1:
            return days.popitem()[1]
        if self.day_first is None:
            either = " or ".join(f"{day.day} {MONTHS[day.month - 1].title()}" for day in days.values())
            raise InputError(
                f"{shown(text)} could be {either}; set date_order to day first or month first in settings.csv"
            )
        return days[self.day_first]


def clock_hours(text: str) -> float:
    """Of text that matches CLOCK."""
    hour, minute, *second = map(int, re.findall(r"\d+", text))
    if text.endswith("m") and 1 <= hour <= 12:
        hour = hour % 12 + (12 if text.endswith("pm") else 0)
    if (hours := hour + minute / 60 + sum(second) / 3600) > 24:
        raise InputError(f"{shown(text)} is not a time of day")
    return hours


def word_number(word: str, names: list[str]) -> int | None:
    """Which of the names the word is short for."""
    return next((number for number, name in enumerate(names) if len(word) > 1 and name.startswith(word)), None)


def _numbers(text: str) -> dict[str, float]:
    """What the text means with each decimal mark that fits it."""
    text = text.replace("\u2212", "-")
    fitting = [mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(text)]
    return {mark: float(re.sub(rf"[^-+\de{mark}]", "", text).replace(",", ".")) for mark in fitting}


def dates_meant(text: str) -> dict[bool | None, date]:
    """What the text means, by whether the day comes first. The key is None if the spelling leaves no doubt."""
    with suppress(ValueError):
        if re.match(r"(19|2\d)\d\d-\d\d-\d\d", text):
            return {None: (datetime if len(text) > 10 else date).fromisoformat(text.upper())}
    if not (match := _DATED.fullmatch(text)):
        return {}
    first, second, last = re.findall(r"\d+|[a-z]+", match[1])
    readings: dict[bool | None, tuple[str, str, str]] = {True: (last, second, first), False: (last, first, second)}
    if len(first) == 4 and first.isdigit():
        readings = {None: (first, second, last)}
    elif not (first + second).isdigit() or "." in match[1]:
        readings = {None: readings[first.isdigit()]}
    days = {}
    for order, (year, month, day) in readings.items():
        with suppress(ValueError):
            named = word_number(month, MONTHS)
            when = datetime(int(year) + 2000 * (len(year) == 2), int(month) if named is None else named + 1, int(day))
            if 1900 <= when.year < 3000:
                days[order] = when + timedelta(hours=clock_hours(match[2])) if match[2] else when.date()
    return days
