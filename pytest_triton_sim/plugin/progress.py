"""Says how many kernels are done and left, once a run has taken long enough to wonder."""

from __future__ import annotations

import contextlib
import os
import shutil
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass

import pytest

from pytest_triton_sim.reports.text import clip, visible


@dataclass(frozen=True)
class Pace:
    """How often the line of progress is written."""

    #: Seconds before the first line, so that a short run shows none.
    first: float
    #: Seconds between later lines.
    then: float


#: A terminal redraws one line, so it can do that often.
ON_A_TERMINAL = Pace(first=2, then=1)
#: A log keeps every line.
IN_A_LOG = Pace(first=10, then=30)
#: Makes room below the cursor, writes there, and goes back to pytest's own line.
_BELOW = "\x1bD\x1bM\x1b7\x1bD\r\x1b[K{}\x1b8"
_ERASE_BELOW = "\x1b[J"
_LOG_WIDTH = 100


class Progress:
    """Writes the line from a thread of its own, as one kernel may take minutes."""

    def __init__(self) -> None:
        # Duplicated now, while pytest is not capturing it.
        self._stream = os.dup(2)
        self._redraws = os.isatty(self._stream) and os.environ.get("TERM") != "dumb"
        self._started = time.monotonic()
        self._total = 0
        self._running: dict[str, None] = {}
        self._done: set[str] = set()
        self._activity = ""
        self._is_drawn = False
        self._writing = threading.RLock()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def announce(self, activity: str) -> None:
        """Say what is being done for the running kernel."""
        self._activity = f": {activity}"

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._total = len(session.items)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._total = len(ids)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logstart(self, nodeid: str) -> Generator[None, None, None]:
        with self._line_erased():
            self._running[nodeid], self._activity = None, ""
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, None, None]:
        with self._line_erased():
            if report.when != "setup":
                self._running.pop(report.nodeid, None)
                self._done.add(report.nodeid)
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        try:
            return (yield)
        finally:
            self._stop()

    def pytest_unconfigure(self) -> None:
        self._stop()
        os.close(self._stream)

    def _stop(self) -> None:
        with self._line_erased():
            self._stopped.set()
        self._thread.join()

    @contextlib.contextmanager
    def _line_erased(self) -> Iterator[None]:
        """Take the line off the terminal while pytest writes."""
        with self._writing:
            if self._is_drawn:
                self._write(_ERASE_BELOW)
            self._is_drawn = False
            yield

    def _watch(self) -> None:
        pace = ON_A_TERMINAL if self._redraws else IN_A_LOG
        wait = pace.first
        while not self._stopped.wait(wait):
            wait = pace.then
            with self._writing:
                if not self._running or self._stopped.is_set():
                    continue
                self._is_drawn = self._redraws
                if self._redraws:
                    self._write(_BELOW.format(self._line(shutil.get_terminal_size().columns - 1)))
                else:
                    self._write(f"\n{self._line(_LOG_WIDTH)} ")

    def _line(self, width: int) -> str:
        """The counts and the time, then the kernel that has run longest."""
        minutes, seconds = divmod(round(time.monotonic() - self._started), 60)
        done, name = len(self._done), next(iter(self._running)).rpartition("::")[2]
        counts = f"[{done:,} done, {self._total - done:,} left, {minutes}:{seconds:02}]"
        return clip(visible(f"{counts} {name}{self._activity}"), width)

    def _write(self, text: str) -> None:
        with contextlib.suppress(OSError):
            os.write(self._stream, text.encode(errors="replace"))
