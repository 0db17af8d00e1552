"""Text in a CSV file that a spreadsheet leaves as text."""

import re

FORMULA = r"(?=\s*[-+=@])"
"""Matches where a spreadsheet would begin to compute."""


def inert(text: str) -> str:
    """With an apostrophe before each formula, also after what another locale takes for a separator."""
    return re.sub(rf"(^|[;\t\r\n]){FORMULA}", r"\1'", text)
