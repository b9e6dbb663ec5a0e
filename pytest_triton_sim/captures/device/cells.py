"""Reads the figures in a device's tables. The columns vary by chip, and many cells are N/A."""

from __future__ import annotations

import re
from pathlib import Path

from pytest_triton_sim.captures.cell_types import COUNT, DECIMAL
from pytest_triton_sim.captures.csv_table import Table, TableFormat, TableRow
from pytest_triton_sim.captures.headers import Required
from pytest_triton_sim.captures.limits import LIMITS

_ABSENT = ("", "na", "n/a", "#n/a", "nan", "inf", "none")
#: The pipes, by their names in the columns.
_PIPES = {
    "cube": "CUBE",
    "mac": "CUBE",
    "vec": "VECTOR",
    "scalar": "SCALAR",
    "fixpipe": "FIXP",
    "mte1": "MTE1",
    "mte2": "MTE2",
    "mte3": "MTE3",
}
_LAST_CELL = r"N/?A|[0-9]+\.[0-9]{3,}"
_MAY_HAVE_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}([.,])[0-9]{3}")
# The long time stamps are left out: a spreadsheet keeps them as text, with their points.
_HAS_DECIMAL_POINT = re.compile(r"[0-9]{1,12}\.[0-9]+")


def open_table(path: Path, *required: Required) -> Table:
    return Table(path, TableFormat(required, LIMITS.device_table_bytes, _LAST_CELL))


def text(row: TableRow, *columns: str) -> str:
    """The text in the first of these columns that has a value, or an empty string."""
    column = _first_filled(row, columns)
    return "" if column is None else row.text(column)


def count(row: TableRow, *columns: str) -> int | None:
    """The whole number in the first of these columns that has a value."""
    column = _first_filled(row, columns)
    return None if column is None else row.value(column, COUNT.parse)


def number(row: TableRow, *columns: str) -> float | None:
    """The figure in the first of these columns that has a value."""
    column = _first_filled(row, columns)
    if column is None:
        return None
    if _has_thousands_separator(row, row.text(column)):
        return row.value(column, _refuse_thousands)
    return row.value(column, DECIMAL.parse)


def by_pipe(row: TableRow, prefix: str, suffix: str) -> dict[str, float]:
    """Each pipe's figure, from the columns that are named like `aiv_` + pipe + `_ratio`."""
    figures = {}
    for name, pipe in _PIPES.items():
        figure = number(row, f"{prefix}{name}{suffix}")
        if figure is not None:
            figures[pipe] = figure
    return figures


def busy(row: TableRow, prefix: str, microseconds: float) -> dict[str, float]:
    """Each pipe's busy part of the core's time, in a table whose ratios are over that time."""
    times = by_pipe(row, prefix, "_time(us)")
    parts = {pipe: time / microseconds for pipe, time in times.items()}
    return parts | by_pipe(row, prefix, "_ratio")


def _first_filled(row: TableRow, columns: tuple[str, ...]) -> str | None:
    for column in columns:
        if row.text(column).lower() not in _ABSENT:
            return column
    return None


def _has_thousands_separator(row: TableRow, cell: str) -> bool:
    """Whether a cell such as `1,580` or `1.580` is in a row whose decimals use the other mark."""
    found = _MAY_HAVE_THOUSANDS.fullmatch(cell)
    if found is None:
        return False
    # A shape such as `64,128` looks like a decimal too, but no shape is `0,125`.
    if any(other.startswith("0,") for other in row.cells):
        return found[1] == "."
    return found[1] == "," and any(_HAS_DECIMAL_POINT.fullmatch(other) for other in row.cells)


def _refuse_thousands(cell: str) -> float:
    raise ValueError("which has a thousands separator")
