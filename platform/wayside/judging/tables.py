"""Figures as text, in tables that a terminal, a notebook and a page all show."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from wayside.reports.page import html_table

SAME = 1e-9
"""Two values that differ by less than this share are equal."""


class Table(NamedTuple):
    labels: Sequence[str]
    """Of the rows."""
    columns: Mapping[str, Sequence[str]]
    """By title."""
    caption: str = ""
    corner: str = ""
    """The title of the labels."""

    def print(self) -> None:
        from wayside.cli.terminal import print_split_table, printable

        if self.caption:
            print(printable(f"{self.caption}:"))
        print_split_table(self.labels, self.columns, self.corner)

    def html(self) -> Markup:
        rows = zip(self.labels, *self.columns.values(), strict=True)
        return html_table([self.corner, *self.columns], rows, self.caption)


def cell(value: Any) -> str:
    """A number, an interval or a gap, as a table shows it."""
    if isinstance(value, list):
        return " to ".join(map(cell, value))
    if value is None or math.isnan(value):
        return "-"
    return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 1000 else f"{value:.4f}"


def signed(value: float | list[float] | None) -> str:
    """A difference or its interval. A small one keeps two digits."""
    if isinstance(value, list):
        return " to ".join(map(signed, value))
    if value is None or math.isnan(value):
        return "-"
    if abs(value) < SAME:
        return "0"
    if abs(value) < 0.001:
        return np.format_float_positional(value, precision=2, fractional=False, sign=True)
    return ("+" if value > 0 else "") + cell(value)
