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

from pytest_triton_sim.discovery.imports import Project

FILES_PER_WORKER = 100
_MAX_WORKERS = 8  # More would only wait for this process to take their results.


def outline_in_parallel(project: Project, files: Sequence[Path]) -> None:
    """Give the project the outlines of likely operator modules. It makes any others itself."""
    workers = min(len(files) // FILES_PER_WORKER, os.cpu_count() or 1, _MAX_WORKERS)
    if workers < 2:
        return
    sources = [source for source in map(project.source, files) if source.may_hold_kernels]
    with contextlib.suppress(OSError, BrokenExecutor, RecursionError):
        fork = multiprocessing.get_context("fork")
        pool = ProcessPoolExecutor(workers, fork, _tie_to_parent)
        try:
            outlines = pool.map(project.analyse, sources, chunksize=16)
            for source, found in zip(sources, outlines, strict=True):
                project.remember(source.path, found)
        finally:
            pool.shutdown(cancel_futures=True)


def _tie_to_parent() -> None:
    """Make a worker leave Ctrl-C to its parent, and end if the parent is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def end_after_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=end_after_parent, daemon=True).start()
