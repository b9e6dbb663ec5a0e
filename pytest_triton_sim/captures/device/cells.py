"""The rows of a device's tables, and the figures in them. Columns vary, so they go by name."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from pytest_triton_sim.captures import resaved, tables
from pytest_triton_sim.captures.resaved import TableRow
from pytest_triton_sim.system.text import decode

#: A model's profile has a row for every launch.
MAX_TABLE_BYTES = 512 * 1024**2
ABSENT = ("", "na", "n/a", "#n/a", "nan", "inf", "none")
#: The pipes, by their names in the columns.
PIPES = {"cube": "CUBE", "mac": "CUBE", "vec": "VECTOR", "scalar": "SCALAR", "fixpipe": "FIXP"}
PIPES |= {"mte1": "MTE1", "mte2": "MTE2", "mte3": "MTE3"}
_LAST_CELL = r"N/?A|[0-9]+\.[0-9]{3,}"
_MAY_HAVE_THOUSANDS = re.compile(r"[1-9][0-9]{0,2},[0-9]{3}")


def rows(path: Path, *columns: str) -> Iterator[TableRow]:
    text = decode(tables.read_bytes(path, MAX_TABLE_BYTES))
    return resaved.rows(path, text, columns, _LAST_CELL)


def text(row: TableRow, *columns: str) -> str:
    """The first of these columns that has a value."""
    cells = (row.cells.get(column, "") for column in columns)
    return next((cell for cell in cells if cell.lower() not in ABSENT), "")


def number(row: TableRow, *columns: str) -> float | None:
    """The figure in the first of these columns that has one."""
    for column in columns:
        if (cell := row.cells.get(column, "")).lower() not in ABSENT:
            # 1,580 is a decimal comma only in a row without decimal points.
            is_ambiguous = _MAY_HAVE_THOUSANDS.fullmatch(cell) and any(
                re.fullmatch(r"[0-9]+\.[0-9]+", other) for other in row.cells.values()
            )
            return row.get(column, _refuse_thousands if is_ambiguous else resaved.decimal)
    return None


def by_pipe(row: TableRow, prefix: str, suffix: str) -> dict[str, float]:
    """One figure of each pipe that has it, such as `aiv_`, the pipe, and `_ratio`."""
    found = {name: number(row, f"{prefix}{name}{suffix}") for name in PIPES}
    return {PIPES[name]: figure for name, figure in found.items() if figure is not None}


def busy(row: TableRow, prefix: str, microseconds: float) -> dict[str, float]:
    """Each pipe's ratio, else its time over the core's."""
    times = by_pipe(row, prefix, "_time(us)")
    parts = {pipe: time / microseconds for pipe, time in times.items()}
    return parts | by_pipe(row, prefix, "_ratio")


def _refuse_thousands(cell: str) -> float:
    raise ValueError("which has a thousands separator")
