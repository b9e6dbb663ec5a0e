"""Reads a CSV table of msprof, as the tool wrote it or as a spreadsheet saved it again.

It finds the header, looks columns up by name, and refuses a damaged row by its line number.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from pytest_triton_sim.captures import csv_text, headers
from pytest_triton_sim.captures.cell_types import CellType
from pytest_triton_sim.captures.errors import CaptureError, error_at
from pytest_triton_sim.system.text import decode, with_unix_line_ends

T = TypeVar("T")


@dataclass(frozen=True)
class TableFormat:
    #: The columns that the header must have.
    required: tuple[headers.Required, ...]
    #: A larger file is refused unread.
    max_bytes: int
    #: The pattern of a row's whole last cell. It shows whether a file without a line end was cut.
    last_cell: str
    #: Whether the first column is a path, which the tool does not quote even if it has commas.
    starts_with_path: bool = False


@dataclass(frozen=True)
class TableRow:
    header: headers.Header
    #: The number of the line on which the row starts.
    line: int
    #: A cell for each column of the header.
    cells: list[str]

    def text(self, column: str) -> str:
        """The cell in a column. It is empty if the table has no such column."""
        position = self.header.position(column)
        return "" if position is None else self.cells[position]

    def value(self, column: str, parse: Callable[[str], T]) -> T:
        text = self.text(column)
        try:
            return parse(text)
        except ValueError as error:
            problem = f"{column} is {text!r:.60}, {error}"
            raise error_at(self.header.path, self.line, problem) from None


class Table:
    """One file's table. Read it by `rows`, or by `columns`, which is faster for a long table."""

    def __init__(self, path: Path, table_format: TableFormat) -> None:
        self.path = path
        self._format = table_format
        self._text = with_unix_line_ends(decode(read_bytes(path, table_format.max_bytes)))
        self.header = headers.find(path, self._text, table_format.required)

    def rows(self) -> Iterator[TableRow]:
        """Yields the rows that are not blank, and raises `CaptureError` at a damaged one."""
        body = self._body()
        last_line = body.count("\n") + 1
        for record in csv_text.read_records(body, self.header.delimiter):
            line = self.header.last_line + record.first_line
            if record.damage:
                raise error_at(self.path, line, record.damage)
            if not "".join(record.cells).strip("\x1a"):  # DOS ends a file with Ctrl-Z.
                continue
            cells = self._fit_to_header(line, record.cells)
            if record.last_line == last_line and not self._ends_whole(cells[-1]):
                problem = "the file is cut short: its last row has no line end"
                raise error_at(self.path, line, problem)
            yield TableRow(self.header, line, cells)

    def columns(self, types: Mapping[str, CellType[Any]]) -> dict[str, NDArray[Any]]:
        """Reads the values of these required columns."""
        if regular := self._read_regular_columns(types):
            return regular
        values: dict[str, list[Any]] = {name: [] for name in types}
        for row in self.rows():
            for name, cell_type in types.items():
                values[name].append(row.value(name, cell_type.parse))
        columns = {}
        for name, column in values.items():
            # Among text, numpy would turn numbers into text too.
            has_text = any(isinstance(value, str) for value in column)
            columns[name] = np.array(column, dtype=object if has_text else None)
        return columns

    def _read_regular_columns(
        self, types: Mapping[str, CellType[Any]]
    ) -> dict[str, NDArray[Any]] | None:
        """Reads the columns at once, or returns None if any row or cell needs a closer look."""
        positions = {}
        for name in types:
            position = self.header.position(name)
            assert position is not None
            positions[name] = position
        dtypes = {positions[name]: cell_type.dtype for name, cell_type in types.items()}
        width = len(self.header.names)
        frame = csv_text.read_columns(self._body(), self.header.delimiter, width, dtypes)
        if frame is None:
            return None
        columns = {name: np.asarray(frame[position]) for name, position in positions.items()}
        if all(types[name].is_parsed(column) for name, column in columns.items()):
            return columns
        return None

    def _body(self) -> str:
        """The text under the header."""
        parts = self._text.split("\n", self.header.last_line)
        return parts[-1] if len(parts) > self.header.last_line else ""

    def _fit_to_header(self, line: int, cells: list[str]) -> list[str]:
        """Returns one cell for each column, or raises `CaptureError`."""
        width = len(self.header.names)
        while len(cells) > width and not cells[-1]:
            cells.pop()
        extra = len(cells) - width
        if extra > 0 and self._format.starts_with_path:
            return [",".join(cells[: extra + 1]), *cells[extra + 1 :]]
        if extra:
            damage = "damaged" if extra > 0 else "cut short"
            problem = f"the row is {damage}: it has {len(cells)} of {width} cells"
            raise error_at(self.path, line, problem)
        return cells

    def _ends_whole(self, last_cell: str) -> bool:
        """Whether the last row, which has no line end, cannot be the start of a longer one."""
        if self.header.ends_with_delimiter and self._text.endswith(self.header.delimiter):
            return True
        is_quoted = self._text.endswith('"')
        return is_quoted or re.fullmatch(self._format.last_cell, last_cell) is not None


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        if not path.is_file():
            raise CaptureError(f"{path} is not a file")
        size = path.stat().st_size
        if size > limit:
            raise CaptureError(
                f"{path} has {size} bytes, over the limit of {limit} for one table. "
                "The tool's own are far smaller: check that this is one of them."
            )
        return path.read_bytes()
    except OSError as error:
        raise CaptureError(f"cannot read {path}: {error.strerror}") from None
