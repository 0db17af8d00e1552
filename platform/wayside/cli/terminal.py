"""Tables and messages in which users' text stays text."""

from collections.abc import Iterable, Mapping, Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

COLUMN_GAP = 3


def printable(text: str) -> str:
    """On one line, with control characters spelt out."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], numbers: bool = True) -> None:
    """With `numbers`, all columns but the first are aligned to the right."""
    columns = [
        Column(Text(printable(title)), justify="right" if numbers and index else "left", overflow="fold")
        for index, title in enumerate(header)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console()
    console.print(table)
    console.print()


def print_split_table(labels: Sequence[str], columns: Mapping[str, Sequence[str]], corner: str = "") -> None:
    """Columns that would not fit go into further tables, each with the rows' labels again."""
    free, used = Console().width - _width([corner, *labels]), 0
    tables: list[list[str]] = []
    for title, cells in columns.items():
        width = COLUMN_GAP + _width([title, *cells])
        if not tables or used + width > free:
            tables.append([])
            used = 0
        tables[-1].append(title)
        used += width
    for titles in tables:
        print_table([corner, *titles], zip(labels, *(columns[title] for title in titles), strict=True))


def _width(cells: Iterable[str]) -> int:
    return max(cell_len(printable(cell)) for cell in cells)
