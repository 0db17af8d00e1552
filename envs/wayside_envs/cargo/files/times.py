"""Dates and timetables as hours from the start of a scenario."""

import math
import re
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

from wayside_envs.cargo.files.notation import CLOCK, WEEKDAYS, Moment, Notation, clock_hours, dates_meant, word_number
from wayside_envs.cargo.files.tables import shown
from wayside_envs.errors import InputError

DAY, WEEK = 24.0, 168.0
_MONDAY = datetime(2024, 1, 1)
DAYS_LATER = r"(?<=[\dm]) ?\(?\+ ?(\d{1,2}) ?(?:d|days?)?\)?$"
"""As in 10:00+1."""
_DAY_SETS = {"daily": range(7), "weekdays": range(5), "weekends": range(5, 7)}


class Times(NamedTuple):
    hours: list[float]
    period: float | None
    """Set if the spelling says that they repeat."""


class Calendar(NamedTuple):
    start: datetime | None
    """Without one, hour 0 is the start of a Monday."""
    is_stated: bool

    def hours(self, moment: Moment, day_ends: bool = False) -> float:
        """A date without a time is the start of that day, or else its end."""
        if not isinstance(moment, date):
            if self.start and not self.is_stated:
                raise InputError(
                    f"{moment:g} is hours, and the releases are dates; write a date, or set start in settings.csv"
                )
            return moment
        if self.start is None:
            raise InputError("it is a date, and no release is; set start in settings.csv to the date of hour 0")
        if not isinstance(moment, datetime):
            moment = datetime.combine(moment + timedelta(days=day_ends), time(), self.start.tzinfo)
        if (moment.tzinfo is None) != (self.start.tzinfo is None):
            raise InputError("some times have a time zone and others have none; give all or none")
        return (moment - self.start) / timedelta(hours=1)

    def time_of_day(self, hour: float) -> float:
        start = (self.start or _MONDAY).replace(tzinfo=None)
        return round((start - _MONDAY) / timedelta(hours=1) + hour, 6) % DAY

    def timetable(self, text: str, notation: Notation) -> Times:
        """Hours or dates, or else times of day, on the weekdays before them or on every day."""
        if (later := re.search(DAYS_LATER, text)) and not dates_meant(text):
            hours, period = self._recurring(text[: later.start()])
            return Times(sorted((hour + DAY * int(later[1])) % (period or DAY) for hour in hours), period)
        parts = re.split(r" ?[;|] ?|(?<=[-:]\d\d), ?", text.strip(",;| "))
        if not dates_meant(parts[0]):
            if re.search("[a-z:]", re.sub(r"\de[-+]?\d", "", text)):
                return self._recurring(text)
            parts = re.split(r"[;| ]+|, +", text.strip(",;| "))
            if notation.decimal_mark != "," and any("," in part for part in parts):
                raise InputError(f"{shown(text)} could be one number or several; put spaces between the hours")
            if clock := next((part for part in parts if re.fullmatch(r"(1?\d|2[0-3])[.,][0-5]0", part)), None):
                raise InputError(f"{shown(clock)} could be hours or a time of day; write a time of day like 06:30")
        return Times([self.hours(notation.moment(part)) for part in parts], None)

    def _recurring(self, text: str) -> Times:
        days: list[int] = []
        hours, has_time = [], False
        for token in re.findall(rf"{CLOCK}|[a-z]+(?: ?[-\u2013] ?[a-z]+)?|[^ ,;|/&.]+", text):
            if re.fullmatch(CLOCK, token):
                hours += [day * DAY + clock_hours(token) for day in set(days) or range(7)]
            else:
                days = ([] if has_time else days) + _weekdays(token, text)
            has_time = token[0].isdigit()
        if not has_time:
            raise InputError(f"{shown(text)} does not end with a time of day, as in Mon-Fri 18:00")
        start = ((self.start or _MONDAY).replace(tzinfo=None) - _MONDAY) / timedelta(hours=1)
        period = WEEK if days else DAY
        return Times(sorted({round((hour - start) % period, 6) for hour in hours}), period)


def rounded_down(hour: float, step: float) -> float:
    return math.floor(round(hour / step, 6)) * step


def _weekdays(token: str, text: str) -> list[int]:
    if token in _DAY_SETS:
        return list(_DAY_SETS[token])
    ends = [word_number(word, WEEKDAYS) for word in re.split(r" ?[-\u2013] ?", token)]
    if ends[0] is None or ends[-1] is None or len(ends) > 2:
        raise InputError(f"{shown(token)} in {shown(text)} is no weekday or time of day, as in Mon-Fri 18:00")
    return [(ends[0] + day) % 7 for day in range((ends[-1] - ends[0]) % 7 + 1)]
