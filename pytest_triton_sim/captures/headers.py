"""Finds a table's header, and the columns in it, however their names are spelt."""

from __future__ import annotations

import functools
import itertools
import re
import string
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pytest_triton_sim.captures import csv_text
from pytest_triton_sim.captures.errors import error_at
from pytest_triton_sim.captures.limits import LIMITS
from pytest_triton_sim.system.text import decode, with_unix_line_ends

#: A column's name, or its names in the tables of different tools.
Required = str | tuple[str, ...]

_DELIMITERS = ",;\t|"
_SPELLING = str.maketrans("μ", "u", string.whitespace + "_-.()[]{}\xa0\ufeff\u200b")
# A bare `s` counts only in brackets: `cycles` is not `cycle` in seconds.
_UNIT = re.compile(r"(?:[(\[]\s*(s)\s*[)\]]|([uμmn]s|%)\s*[)\]]?)\s*$")


class _Name(NamedTuple):
    #: The name without its unit, in lower case, and without spaces, underscores or brackets.
    stem: str
    #: A unit of time, `%`, or nothing.
    unit: str


@dataclass(frozen=True)
class Header:
    path: Path
    #: The numbers of its lines. They differ if a quoted name holds a line break.
    first_line: int
    last_line: int
    delimiter: str
    #: The columns' names, as the file spells them.
    names: tuple[str, ...]
    #: Whether a delimiter follows the last name, as in the tables of `msprof op`.
    ends_with_delimiter: bool
    _positions: dict[str, int | None] = field(default_factory=dict, repr=False, compare=False)

    def position(self, column: str) -> int | None:
        """Where a column is, or None if the table lacks it.

        Raises `CaptureError` if it is there twice, or only in another unit.
        """
        if column not in self._positions:
            self._positions[column] = self._look_up(column)
        return self._positions[column]

    def lacks(self, required: Sequence[Required]) -> list[Required]:
        """The required columns that are not there in any unit."""
        stems = {_parse(name).stem for name in self.names}
        return [column for column in required if stems.isdisjoint(_stems(column))]

    def _look_up(self, column: str) -> int | None:
        wanted = _parse(column)
        same = [name for name in self.names if _parse(name) == wanted]
        if len(same) > 1:
            problem = f"the columns {same[0]!r} and {same[1]!r} both stand for {column}"
            raise error_at(self.path, self.first_line, problem)
        if same:
            return self.names.index(same[0])
        for name in self.names:
            if _parse(name).stem == wanted.stem:
                problem = f"the column {name!r} may not be in the unit of {column}"
                raise error_at(self.path, self.first_line, problem)
        return None


def find(path: Path, text: str, required: Sequence[Required]) -> Header:
    """Returns the first row that has all the required columns, or raises `CaptureError`."""
    candidates = []
    for header in _candidates(path, text[: LIMITS.header_bytes]):
        if not header.lacks(required):
            return header
        candidates.append(header)
    nearest = min(candidates, key=lambda header: len(header.lacks(required)), default=None)
    if nearest and len(nearest.lacks(required)) <= len(required) / 2:
        problem = f"the header lacks the column {_listed(nearest.lacks(required))}"
        raise error_at(path, nearest.first_line, problem)
    first_line = text.partition("\n")[0]
    found = f"found {first_line!r:.70}" if text.strip() else "the file is empty"
    problem = f"expected a table of msprof with the columns {_listed(required)}, but {found}"
    raise error_at(path, 1, problem)


def has_columns(path: Path, *columns: Required) -> bool:
    """Whether a file starts with a table that has these columns, in any unit."""
    try:
        with path.open("rb") as file:
            text = with_unix_line_ends(decode(file.read(LIMITS.header_bytes)))
    except OSError:
        return False
    # Most files are ruled out faster by their words than by their cells.
    words = _simplify(text)
    for column in columns:
        if not any(stem in words for stem in _stems(column)):
            return False
    return any(not header.lacks(columns) for header in _candidates(path, text))


def _candidates(path: Path, text: str) -> Iterator[Header]:
    """Yields each of the first rows as a header, with each delimiter that spreadsheets use."""
    # The first line is tried alone, as that is remembered: a capture has many equal headers.
    for start in (text.partition("\n")[0], text):
        for delimiter in _DELIMITERS:
            for record in _read_first_records(start, delimiter):
                names = list(record.cells)
                while names and not names[-1]:
                    names.pop()
                lines = record.first_line, record.last_line
                yield Header(path, *lines, delimiter, tuple(names), names != record.cells)


@functools.lru_cache(maxsize=16)
def _read_first_records(text: str, delimiter: str) -> list[csv_text.Record]:
    records = itertools.islice(csv_text.read_records(text, delimiter), LIMITS.header_lines)
    return [record for record in records if not record.damage]


@functools.lru_cache(maxsize=1024)
def _parse(name: str) -> _Name:
    """Splits a name, so that `Task Duration [µs]` and `task_duration(us)` become equal."""
    name = unicodedata.normalize("NFKC", name).lower()
    unit = _UNIT.search(name)
    if unit is None:
        return _Name(_simplify(name), "")
    return _Name(_simplify(name[: unit.start()]), _simplify(unit[1] or unit[2]))


def _simplify(text: str) -> str:
    """Removes all that may differ between two spellings of one name."""
    return text.lower().translate(_SPELLING)


def _stems(column: Required) -> list[str]:
    names = [column] if isinstance(column, str) else column
    return [_parse(name).stem for name in names]


def _listed(columns: Sequence[Required]) -> str:
    return ", ".join(each if isinstance(each, str) else " or ".join(each) for each in columns)
