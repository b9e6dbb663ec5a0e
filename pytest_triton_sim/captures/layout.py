"""Finds the launches, cores and logs in a capture, whichever way it is laid out.

One launch:    OPPROF_*/simulator/<core>/<core>_instr_exe.csv
Several:       OPPROF_*/<kernel>/<index>/simulator/<core>/<core>_instr_exe_<stamp>.csv
Tool killed:   OPPROF_*/device0/<kernel>/<index>/...

People also copy the tables out, flatten the folders and rename the files.
"""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pytest_triton_sim.captures import headers, log
from pytest_triton_sim.captures.errors import CaptureError

_CORE = re.compile(r"(?:core\d+\.)?(?:vec|cube|mix)core\d+|core\d+")
_LOG_SUFFIXES = (".log", ".stdout", ".out", ".txt")


@dataclass(frozen=True)
class CoreFiles:
    #: Such as `core0.veccore0`.
    name: str
    #: Its `instr_exe` table.
    instructions: Path
    #: Its `code_exe` table.
    lines: Path | None
    #: Its own `trace.json`.
    trace: Path | None


@dataclass(frozen=True)
class CapturedLaunch:
    """The files of one launch."""

    #: The folder that MindStudio Insight opens.
    folder: Path
    cores: tuple[CoreFiles, ...]
    #: The kernel's name, where the files give it.
    kernel: str | None = None
    #: How many launches of the same kernel the run captured before this one.
    index: int = 0
    #: The `trace.json` that holds all cores.
    merged_trace: Path | None = None
    #: Whether the tool marked the launch as ended. It is None if the `dump` folder is gone.
    completed: bool | None = None

    @property
    def run(self) -> Path | None:
        """The OPPROF_* folder that it is in."""
        return run_of(self.folder)

    @property
    def tool_was_killed(self) -> bool:
        """Whether the results are still in `device0`, out of which the tool moves them last."""
        return self.run is not None and self.folder.is_relative_to(self.run / "device0")


def find_launches(capture: Path) -> list[CapturedLaunch]:
    """Finds the launches under a folder, or the one that a single table is part of."""
    capture = capture.resolve()
    if capture.is_file():
        instructions = _paired_table(capture, "code_exe", "instr_exe") or capture
        return [_describe_launch(_launch_folder(capture), [instructions])]
    tables = csv_files(capture)
    named = [table for table in tables if "instr_exe" in table.name.lower()]
    groups: dict[tuple[Path, str], list[Path]] = {}
    for table in named or filter(_has_instructions, tables):
        # Nothing says that tables without a core's name belong to one launch.
        alone = "" if _core_name(table) else table.name
        groups.setdefault((_launch_folder(table), alone), []).append(table)
    launches = [_describe_launch(folder, group) for (folder, _), group in groups.items()]
    for launch in launches:
        _check_cores(launch, capture)
    return sorted(launches, key=lambda launch: natural_key(str(launch.cores[0].instructions)))


def run_of(folder: Path) -> Path | None:
    """The OPPROF_* folder that holds a launch's folder."""
    places = (folder, *folder.parents[:3])
    return next((place for place in places if place.name.startswith("OPPROF_")), None)


def find_log(run: Path | None, capture: Path, only_run: bool) -> Path | None:
    """Finds the run's output, if someone saved it. The tool itself writes no log file.

    A log in or near the capture counts if it names this run's folder. If the capture has only one
    run, a log inside it also counts when it names no run at all.
    """
    capture = capture.resolve()
    inside = list(logs_in(capture)) if capture.is_dir() else []
    if run is not None:
        nearby: list[Path] = []
        for folder in (run, *run.parents[:2]):
            nearby += logs_in(folder, below=False)
        for path in dict.fromkeys(inside + nearby):
            if run.name in read_if_possible(path):
                return path
    if not only_run:
        return None
    logged = {path: log.parse(read_if_possible(path)) for path in inside}
    unnamed = [path for path, it in logged.items() if not it.runs and it != log.Log()]
    return unnamed[0] if len(unnamed) == 1 else None


def logs_in(folder: Path, below: bool = True) -> Iterator[Path]:
    for pattern in ("*", "*/*") if below else ("*",):
        with contextlib.suppress(OSError):
            found = sorted(folder.glob(pattern))
            yield from (path for path in found if path.suffix in _LOG_SUFFIXES and path.is_file())


def read_if_possible(path: Path) -> str:
    """Returns the text of a file that may be a log, or nothing if it cannot be read."""
    try:
        return log.text_of(path)
    except OSError:
        return ""


def csv_files(folder: Path) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise CaptureError(f"cannot read {error.filename}: {error.strerror}")

    return [
        Path(parent, name)
        for parent, _, names in os.walk(folder, onerror=refuse)
        for name in sorted(names)
        # Archives from macOS and open spreadsheets leave such files.
        if name.lower().endswith(".csv") and not name.startswith((".", "~$"))
    ]


def _has_instructions(table: Path) -> bool:
    return headers.has_columns(table, "instr", "pipe", "cycles")


def _launch_folder(table: Path) -> Path:
    folder = table.parent
    if _CORE.fullmatch(folder.name):
        folder = folder.parent
    return folder.parent if folder.name == "simulator" else folder


def _describe_launch(folder: Path, tables: list[Path]) -> CapturedLaunch:
    cores = sorted(map(_core_files, tables), key=lambda core: natural_key(core.name))
    numbered = folder.name.isdecimal() and (folder / "simulator").is_dir()
    kernel = folder.parent.name if numbered else None
    completed = False if (folder / "dump" / "pc_start_addr.txt").exists() else None
    with contextlib.suppress(OSError):
        marker = (folder / "dump" / "object_dump.txt").read_text("utf-8", "replace").splitlines()
        completed = True
        kernel = "".join(marker[1:2]).strip() or kernel
    traces = (folder / "simulator" / "trace.json", folder / "trace.json")
    merged = next((trace for trace in traces if trace.is_file()), None)
    index = int(folder.name) if numbered else 0
    return CapturedLaunch(folder, tuple(cores), kernel, index, merged, completed)


def _core_name(table: Path) -> str | None:
    found = _CORE.fullmatch(table.parent.name) or _CORE.search(table.name)
    return found[0] if found else None


def _core_files(table: Path) -> CoreFiles:
    trace = table.with_name("trace.json")
    has_own_trace = _CORE.fullmatch(table.parent.name) and trace.is_file()
    lines = _paired_table(table, "instr_exe", "code_exe")
    return CoreFiles(
        _core_name(table) or table.stem, table, lines, trace if has_own_trace else None
    )


def _paired_table(table: Path, own: str, other: str) -> Path | None:
    """Finds the same core's other table, whose name may have another time stamp."""
    prefix, found, _ = table.name.partition(own)
    if not found:
        return None
    same = table.with_name(table.name.replace(own, other))
    if same.is_file():
        return same
    paired = [path for path in table.parent.glob("*.csv") if path.name.startswith(prefix + other)]
    return paired[0] if len(paired) == 1 else None


def _check_cores(launch: CapturedLaunch, capture: Path) -> None:
    seen: dict[str, Path] = {}
    for core in launch.cores:
        first = seen.setdefault(core.name, core.instructions)
        if first != core.instructions:
            raise CaptureError(
                f"{first} and {core.instructions.name} are both tables of {core.name}. "
                "Remove one, or name the one to read."
            )
    for folder in sorted((launch.folder / "simulator").glob("core*")):
        wanted = folder.is_relative_to(capture) and _CORE.fullmatch(folder.name)
        if wanted and folder.name not in seen:
            raise CaptureError(
                f"{folder} has no instr_exe table, so the capture is incomplete and its slowest "
                "core is unknown. Profile again, or name one core's table."
            )


def natural_key(text: str) -> list[str]:
    """A sort key by which 2 comes before 10."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", text)]
