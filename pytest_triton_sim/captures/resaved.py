"""The rows of a table that is not as the tool wrote it: saved by a spreadsheet, or damaged."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pytest_triton_sim.captures.layout import CaptureError

T = TypeVar("T")

_DELIMITERS = ",;\t|"
_LINES_BEFORE_HEADER = 10
_FIX = "Use the file as msprof wrote it, or profile again."


@dataclass(frozen=True)
class TableRow:
    path: Path
    line: int
    cells: dict[str, str]

    def get(self, column: str, convert: Callable[[str], T]) -> T:
        try:
            return convert(self.cells[column])
        except ValueError as error:
            problem = f"{column} is {self.cells[column]!r:.60}, {error}"
            raise _error(self.path, self.line, problem) from None


def rows(
    path: Path, text: str, columns: tuple[str, ...], last_cell: str = r"[0-9]+\.[0-9]{6}"
) -> Iterator[TableRow]:
    """The rows under a header that has these `columns`. A whole row ends in a `last_cell`."""
    lines = re.split(r"\r*\n|\r", text)
    start, delimiter, header = _header(path, lines, columns)
    ends_in_delimiter = lines[start - 1].endswith(delimiter)
    for number, line in enumerate(lines[start:], start + 1):
        if not line.strip(f'{delimiter} \t"\x1a'):
            continue
        if line.count('"') % 2:
            raise _error(path, number, "the row is cut short inside a quoted cell")
        cells = _cells(line, delimiter)
        while len(cells) > len(header) and not cells[-1]:
            cells.pop()
        if header[0] == "code" and (extra := len(cells) - len(header)) > 0:
            cells[: extra + 1] = [",".join(cells[: extra + 1])]  # The tool does not quote paths.
        if len(cells) != len(header):
            cause = "cut short" if len(cells) < len(header) else "damaged"
            problem = f"the row is {cause}: it has {len(cells)} of {len(header)} cells"
            raise _error(path, number, problem)
        is_open = number == len(lines) and not (ends_in_delimiter and line.endswith(delimiter))
        if is_open and not _ends_whole(line, header[-1], cells[-1], last_cell):
            raise _error(path, number, "the file is cut short: its last row has no line end")
        yield TableRow(path, number, dict(zip(header, cells, strict=True)))


def name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][ -~]*", text):
        raise ValueError("which is not a name")
    return text


def address(text: str) -> int:
    if re.fullmatch(r"0[xX][0-9a-fA-F]{1,16}", text):
        return int(text, 16)
    return _whole_number(text, digits=20)


def count(text: str) -> int:
    if re.fullmatch(r"-[0-9]+", text):
        raise ValueError("so the tool's 32-bit counter overflowed; a smaller shape avoids that")
    return _whole_number(text, digits=12)


def decimal(text: str) -> float:
    if not re.fullmatch(r"[0-9]*[.,]?[0-9]+(?:[eE][-+]?[0-9]{1,2})?", text):
        raise ValueError("which is not a number")
    return float(text.replace(",", "."))


def place(text: str) -> tuple[str, int]:
    if (found := re.fullmatch(r"(.*):([0-9]{1,9})", text)) is None:
        raise ValueError("which is not path:line")
    return found[1], int(found[2])


def _whole_number(text: str, digits: int) -> int:
    # `1.000` is one or a thousand, and 2.8E+08 has lost its digits: neither is guessed.
    if (found := re.fullmatch(rf"([0-9]{{1,{digits}}})(?:\.00?)?", text)) is None:
        raise ValueError("which is not a plain whole number")
    return int(found[1])


def _ends_whole(line: str, column: str, cell: str, pattern: str) -> bool:
    """Whether a row without a line end could not be the tool's own row, cut."""
    if column == "detail":
        return bool(cell) or line.endswith('"')
    return re.fullmatch(pattern, cell) is not None


def _header(path: Path, lines: list[str], columns: tuple[str, ...]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:_LINES_BEFORE_HEADER], 1):
        for delimiter in _DELIMITERS:
            names = [cell.lower() for cell in _cells(line, delimiter)]
            while names and not names[-1]:
                names.pop()
            if all(names.count(column) == 1 for column in columns):
                return number, delimiter, names
    found = f"found {lines[0]!r:.70}" if any(lines) else "the file is empty"
    problem = f"expected a table of msprof with the columns {', '.join(columns)}"
    raise _error(path, 1, f"{problem}, but {found}")


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return [line]
    return [cell.strip() for cell in cells]


def _error(path: Path, line: int, problem: str) -> CaptureError:
    return CaptureError(f"{path}, line {line}: {problem}. {_FIX}")
