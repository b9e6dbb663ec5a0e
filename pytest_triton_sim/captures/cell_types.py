"""Converts the text of a cell to its value, and refuses a spelling that could mean two things.

Each parser raises a `ValueError` whose message continues the sentence "cycles is '1.900', ...".
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")

_NAME = r"[A-Za-z_](?:[ -~]*[!-~])?"
_PIPE = r"[A-Z][A-Z0-9_]*"
_HEXADECIMAL = r"0[xX][0-9a-fA-F]{1,16}"
_PLACE = r".*:[0-9]{1,9}"


@dataclass(frozen=True)
class CellType(Generic[T]):
    #: Parses one cell.
    parse: Callable[[str], T]
    #: Whether a whole column, as pandas read it, already holds what `parse` would give.
    is_parsed: Callable[[NDArray[Any]], bool]
    #: The dtype in which pandas is to read the column. With None, pandas chooses.
    dtype: type | None = None


def _parse_name(text: str) -> str:
    if not re.fullmatch(_NAME, text):
        raise ValueError("which is not a name")
    return text


def _parse_pipe(text: str) -> str:
    if not re.fullmatch(_PIPE, text.upper()):
        raise ValueError("which is not the name of a pipe")
    return text.upper()


def _parse_address(text: str) -> int | str:
    """Leaves a hexadecimal address as it is, since few are ever needed. See `address_of`."""
    if re.fullmatch(_HEXADECIMAL, text):
        return text
    return _parse_whole_number(text, digits=20)


def address_of(cell: int | str) -> int:
    return int(cell, 16) if isinstance(cell, str) else cell


def _parse_count(text: str) -> int:
    if re.fullmatch(r"-[0-9]+", text):
        raise ValueError("so the tool's 32-bit counter overflowed; a smaller shape avoids that")
    return _parse_whole_number(text, digits=12)


def _parse_whole_number(text: str, digits: int) -> int:
    # `1.000` is one or a thousand, and 2.8E+08 has lost its digits: neither is guessed.
    found = re.fullmatch(rf"([0-9]{{1,{digits}}})(?:[.,]00?)?", text)
    if found is None:
        raise ValueError("which is not a plain whole number")
    return int(found[1])


def _parse_decimal(text: str) -> float:
    if not re.fullmatch(r"[0-9]*[.,]?[0-9]+(?:[eE][-+]?[0-9]{1,2})?", text):
        raise ValueError("which is not a number")
    return float(text.replace(",", "."))


def _parse_place(text: str) -> str:
    if not re.fullmatch(_PLACE, text):
        raise ValueError("which is not path:line")
    return text


def _all_match(pattern: str, cells: Collection[str]) -> bool:
    """Whether all these cells, which hold no line breaks, match the pattern."""
    return re.fullmatch(rf"(?:{pattern}\n)*", "\n".join(cells) + "\n") is not None


def _are_numbers(column: NDArray[Any], dtype: type, below: float) -> bool:
    return bool(column.dtype == dtype and column.min() >= 0 and column.max() < below)


def _are_addresses(column: NDArray[Any]) -> bool:
    if isinstance(column[0], str):
        return _all_match(_HEXADECIMAL, column.tolist())
    return _are_numbers(column, np.int64, np.inf)


def _text_type(parse: Callable[[str], str], pattern: str) -> CellType[str]:
    return CellType(parse, lambda column: _all_match(pattern, set(column.tolist())), object)


NAME = _text_type(_parse_name, _NAME)
PIPE = _text_type(_parse_pipe, _PIPE)
#: A file and a line, as `path:line`.
PLACE = _text_type(_parse_place, _PLACE)
ADDRESS = CellType(_parse_address, _are_addresses)
COUNT = CellType(_parse_count, lambda column: _are_numbers(column, np.int64, 10**12))
DECIMAL = CellType(_parse_decimal, lambda column: _are_numbers(column, np.float64, np.inf))
