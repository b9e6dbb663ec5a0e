"""Outlines many files on several cores. It forks, so it is for a process without threads."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path

from pytest_triton_sim.discovery.imports import Project, outline_or_error
from pytest_triton_sim.discovery.kernels import may_hold_kernels
from pytest_triton_sim.discovery.outline import Outline
from pytest_triton_sim.discovery.sources import SourceError

FILES_PER_WORKER = 100
_MAX_WORKERS = 8  # More would only wait for this process to take their results.


def read_ahead(project: Project, files: Sequence[Path]) -> None:
    """Only a head start: the project reads whatever this leaves out."""
    workers = min(len(files) // FILES_PER_WORKER, os.cpu_count() or 1, _MAX_WORKERS)
    if workers < 2:
        return
    with contextlib.suppress(OSError, BrokenExecutor, RecursionError):
        fork = multiprocessing.get_context("fork")
        pool = ProcessPoolExecutor(workers, fork, _live_with_parent)
        try:
            for file, found in zip(files, pool.map(_outline, files, chunksize=16), strict=True):
                if found is not None:
                    project.remember(file, found)
        finally:
            pool.shutdown(cancel_futures=True)


def _live_with_parent() -> None:
    """Ctrl-C is the parent's to handle, and a parent that is killed must leave no worker."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def end_after_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=end_after_parent, daemon=True).start()


def _outline(file: Path) -> Outline | SourceError | None:
    return outline_or_error(file) if may_hold_kernels(file) else None
