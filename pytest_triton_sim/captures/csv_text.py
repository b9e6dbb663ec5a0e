"""Splits CSV text into cells, with `pandas.read_csv`. Its line ends must all be `\\n`.

pandas pads a short row in silence and does not say on which line a row was. So a mark is added to
each line as its last cell, and the marks show where each row really ends.
"""

from __future__ import annotations

import io
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import pandas as pd

_MARK, _NO_SEPARATOR = "\x1f", "\x1e"
#: pandas ends a cell at a NUL, and the other two are used here. No table holds any of them.
_CONTROLS = ("\0", _MARK, _NO_SEPARATOR)
_CELLS_AT_ONCE = 1_000_000
_OPEN_QUOTE = "the row is cut short inside a quoted cell"


class Record(NamedTuple):
    #: The numbers of its lines, from 1. They differ if a quoted cell holds a line break.
    first_line: int
    last_line: int
    #: Its cells, without the spaces around them.
    cells: list[str]
    #: Why the cells cannot be trusted, if they cannot.
    damage: str | None = None


def read_records(text: str, delimiter: str) -> Iterator[Record]:
    """Yields each row with as many cells as it has, blank rows too."""
    lines = text.split("\n")
    line_end = f"{delimiter}{_MARK}{delimiter}"
    cleaned = re.sub(f"[{''.join(_CONTROLS)}]", "?", text)
    # The last cell closes a quote that was left open, where pandas would refuse the whole text.
    marked = cleaned.replace("\n", line_end) + f'{line_end}end"{line_end}'
    start = 0
    cells: list[str] = []
    for cell in _read_cells(marked, delimiter):
        if cell != _MARK:
            cells.append(cell.replace(line_end, "\n"))
            continue
        if start == len(lines):
            return
        end = start + 1 + "".join(cells).count("\n")
        damage = _find_damage("\n".join(lines[start:end]), cells)
        yield Record(start + 1, end, [cell.strip() for cell in cells], damage)
        start, cells = end, []


def read_columns(
    text: str, delimiter: str, width: int, dtypes: Mapping[int, type | None]
) -> pd.DataFrame | None:
    """Reads some columns by position, fast. pandas chooses a dtype that is None.

    Returns None unless each line is a whole row of `width` cells.
    """
    if not text.endswith("\n") or any(control in text for control in _CONTROLS):
        return None
    try:
        frame: pd.DataFrame = _read_csv(
            text.replace("\n", f"{delimiter}{_MARK}\n"),
            sep=delimiter,
            usecols=[*dtypes, width],
            dtype={position: dtype for position, dtype in dtypes.items() if dtype},
            true_values=[_MARK],
        )
    except ValueError:
        return None
    marks = frame[width].to_numpy()
    is_regular = marks.dtype == bool and marks.sum() == text.count("\n")
    return frame if is_regular else None


def _read_cells(text: str, delimiter: str) -> Iterator[str]:
    """Yields all cells in order. Read as one column, they need not form a rectangle."""
    options = {"sep": _NO_SEPARATOR, "lineterminator": delimiter, "names": ["cell"]}
    with _read_csv(text, dtype=object, chunksize=_CELLS_AT_ONCE, **options) as chunks:
        for chunk in chunks:
            yield from chunk["cell"].tolist()


def _read_csv(text: str, **options: Any) -> Any:
    import pandas as pd  # The back ends import this module long before they read a table.

    return pd.read_csv(
        io.BytesIO(text.encode()),
        header=None,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        low_memory=False,
        **options,
    )


def _find_damage(written: str, cells: list[str]) -> str | None:
    """Says what is wrong with a row that was `written` so, and read as these cells."""
    if any(control in written for control in _CONTROLS):
        return "the row is damaged: it holds bytes that are not text"
    for cell in cells:
        # A cell whose closing quote is lost runs on past the next quote, and swallows a row.
        if "\n" in cell and '"{}"'.format(cell.replace('"', '""')) not in written:
            return _OPEN_QUOTE
    return None
