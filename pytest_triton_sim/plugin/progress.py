"""Says what is running, once a kernel has taken long enough to look like a hang."""

from __future__ import annotations

import contextlib
import os
import threading
import time

import pytest

from pytest_triton_sim.reports.text import clip, visible

_FIRST_SECONDS = 10
_REPEAT_SECONDS = 30


class Progress:
    def __init__(self) -> None:
        # Duplicated now, while pytest is not capturing it.
        self._terminal = os.dup(2)
        self._running: dict[str, float] = {}
        self._activity = ""
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def announce(self, activity: str) -> None:
        self._activity = f": {activity}"

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._running[nodeid] = time.monotonic()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when != "setup":
            self._running.pop(report.nodeid, None)

    def pytest_unconfigure(self) -> None:
        self._stopped.set()
        self._thread.join()
        os.close(self._terminal)

    def _watch(self) -> None:
        announced: dict[str, float] = {}
        while not self._stopped.wait(1):
            now = time.monotonic()
            for nodeid, started in list(self._running.items()):
                if now >= announced.get(nodeid, started + _FIRST_SECONDS):
                    announced[nodeid] = now + _REPEAT_SECONDS
                    name = nodeid.rpartition("/")[2]
                    line = clip(visible(f"[{now - started:.0f} s] {name}{self._activity}"), 100)
                    with contextlib.suppress(OSError):
                        os.write(self._terminal, f"\n{line} ".encode(errors="replace"))
