"""Reads the simulator's `instr_exe` and `code_exe` tables: whole, or not at all."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from pytest_triton_sim.captures import cell_types
from pytest_triton_sim.captures.csv_table import Table, TableFormat
from pytest_triton_sim.captures.errors import no_rows
from pytest_triton_sim.captures.limits import LIMITS

_INSTRUCTION_COLUMNS: dict[str, cell_types.CellType[Any]] = {
    "addr": cell_types.ADDRESS,
    "instr": cell_types.NAME,
    "pipe": cell_types.PIPE,
    "call_count": cell_types.COUNT,
    "cycles": cell_types.COUNT,
    "running_time(us)": cell_types.DECIMAL,
}
_LINE_COLUMNS: dict[str, cell_types.CellType[Any]] = {
    "code": cell_types.PLACE,
    "cycles": cell_types.COUNT,
    "running_time(us)": cell_types.DECIMAL,
}
_RUNNING_TIME = r"[0-9]+\.[0-9]{6}"
_INSTR_EXE = TableFormat(
    required=tuple(_INSTRUCTION_COLUMNS),
    max_bytes=LIMITS.simulator_table_bytes,
    # The tool quotes its last column, `detail`. Without quotes, that was saved by a spreadsheet.
    last_cell=rf"{_RUNNING_TIME}|[A-Za-z].*",
)
_CODE_EXE = TableFormat(
    required=tuple(_LINE_COLUMNS),
    max_bytes=LIMITS.simulator_table_bytes,
    last_cell=_RUNNING_TIME,
    starts_with_path=True,
)


def read_instructions(path: Path) -> dict[str, NDArray[Any]]:
    """Reads the columns of an `instr_exe` table, which has a row for each instruction address."""
    columns = Table(path, _INSTR_EXE).columns(_INSTRUCTION_COLUMNS)
    if not len(columns["addr"]):
        raise no_rows(path)
    return columns


def to_frame(instructions: dict[str, NDArray[Any]]) -> pd.DataFrame:
    """Makes a frame of those columns, with each address as a number."""
    addresses = [cell_types.address_of(cell) for cell in instructions["addr"].tolist()]
    return pd.DataFrame({**instructions, "addr": addresses})


def read_lines(path: Path) -> list[tuple[str, int, int]]:
    """Reads the file, line and inclusive cycles of each row of a `code_exe` table.

    Without line info the tool writes only the header, so the list may be empty.
    """
    columns = Table(path, _CODE_EXE).columns(_LINE_COLUMNS)
    lines = []
    for place, cycles in zip(columns["code"], columns["cycles"].tolist(), strict=True):
        file, _, line = place.rpartition(":")
        lines.append((file, int(line), cycles))
    return lines
