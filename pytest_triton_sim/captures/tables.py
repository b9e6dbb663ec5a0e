"""Reads the `instr_exe` and `code_exe` tables: whole, or not at all.

A table as the tool wrote it is checked by one regular expression and read by pandas. Any other
goes row by row through `resaved`, which accepts a spreadsheet's spelling or names the bad line.
"""

from __future__ import annotations

import io
import re
from pathlib import Path

import pandas as pd

from pytest_triton_sim.captures import resaved
from pytest_triton_sim.captures.layout import CaptureError
from pytest_triton_sim.system.text import decode

#: A table has a row per instruction address: real ones are under 1 MiB.
MAX_TABLE_BYTES = 64 * 1024**2

_INSTRUCTION_HEADER = b"instr,addr,pipe,call_count,cycles,running_time(us),detail"
_INSTRUCTION_COLUMNS = ("instr", "addr", "pipe", "call_count", "cycles", "running_time(us)")
_NOT_AN_INSTRUCTION = re.compile(
    rb"\n(?![A-Za-z][\w .]*,(?:0x[0-9a-fA-F]{1,15}|[0-9]{1,18}),[A-Z][A-Z0-9_]*,"
    rb'[0-9]{1,12},[0-9]{1,12},[0-9]+\.[0-9]+,(?:"[^"]*"|[^",\r\n]*)\r?\n)'
)
_LINE_HEADER = "code,call_count,cycles,running_time(us)\n"
_LINE = re.compile(r'^([^"\n]+):([0-9]{1,9}),[0-9]+,([0-9]{1,12}),[0-9]+\.[0-9]+\n', re.MULTILINE)


def read_instructions(path: Path) -> pd.DataFrame:
    """One row per address. `addr` is as written: see `addresses`."""
    data = read_bytes(path)
    if _is_as_written(data):
        frame = pd.read_csv(
            io.BytesIO(data),
            usecols=_INSTRUCTION_COLUMNS,
            na_filter=False,
            low_memory=False,
            encoding="latin-1",
        )
        if len(frame) == data.count(b"\n") - 1:  # Else a quote ran on into the next line.
            return frame
    rows = [_instruction(row) for row in resaved.rows(path, decode(data), _INSTRUCTION_COLUMNS)]
    if not rows:
        raise CaptureError(f"{path}, line 1: the table has a header but no rows. Profile again.")
    return pd.DataFrame(rows, columns=_INSTRUCTION_COLUMNS)


def addresses(instructions: pd.DataFrame) -> list[int]:
    written = instructions["addr"].tolist()
    return [it if isinstance(it, int) else resaved.address(it) for it in written]


def read_lines(path: Path) -> list[tuple[str, int, int]]:
    """File, line and inclusive cycles. Without line info the tool writes only the header."""
    text = decode(read_bytes(path))
    if text.startswith(_LINE_HEADER) and text.endswith("\n"):
        found = _LINE.findall(text)
        if len(found) == text.count("\n") - 1:
            return [(file, int(line), int(cycles)) for file, line, cycles in found]
    columns = ("code", "cycles", "running_time(us)")
    return [_line(row) for row in resaved.rows(path, text, columns)]


def _is_as_written(data: bytes) -> bool:
    header, _, _ = data[:100].partition(b"\n")
    stop = _NOT_AN_INSTRUCTION.search(data)
    return (
        header.rstrip(b"\r") == _INSTRUCTION_HEADER
        and stop is not None
        and len(header) < stop.start() == len(data) - 1
    )


def _instruction(row: resaved.TableRow) -> tuple[str, int, str, int, int, float]:
    return (
        row.get("instr", resaved.name),
        row.get("addr", resaved.address),
        row.get("pipe", resaved.name).upper(),
        row.get("call_count", resaved.count),
        row.get("cycles", resaved.count),
        row.get("running_time(us)", resaved.decimal),
    )


def _line(row: resaved.TableRow) -> tuple[str, int, int]:
    row.get("running_time(us)", resaved.decimal)
    return (*row.get("code", resaved.place), row.get("cycles", resaved.count))


def read_bytes(path: Path, limit: int | None = None) -> bytes:
    limit = limit or MAX_TABLE_BYTES
    try:
        if not path.is_file():
            raise CaptureError(f"{path} is not a file")
        if (size := path.stat().st_size) > limit:
            raise CaptureError(
                f"{path} has {size} bytes, over the limit of {limit} for one table. "
                "The tool's own are far smaller: check that this is one of them."
            )
        return path.read_bytes()
    except OSError as error:
        raise CaptureError(f"cannot read {path}: {error.strerror}") from None
