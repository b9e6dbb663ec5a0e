"""Limits what runs at once on this host, whoever starts it: simulators, and runs on a device."""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path

import filelock

from pytest_triton_sim.backends import host
from pytest_triton_sim.errors import UserError

FOLDER_VARIABLE = "TRITON_SIM_LOCK_DIR"
# Not the temporary folder of the day: CI jobs and users each have their own.
_DEFAULT_FOLDER = "/tmp/triton-sim-slots"
_POLL_SECONDS = 0.1


def hold(slots: int) -> contextlib.AbstractContextManager[object]:
    """Takes one of the first `slots` locks, for a `with`. The system frees a dead process's."""
    return _hold_one([f"slot-{n}" for n in range(max(1, slots))])


def hold_device() -> contextlib.AbstractContextManager[object]:
    """Takes the lock of the NPU that this process uses, for a `with`."""
    return _hold_one([f"device-{host.device_number()}"])


def _hold_one(names: list[str]) -> contextlib.AbstractContextManager[object]:
    folder = Path(os.environ.get(FOLDER_VARIABLE) or _DEFAULT_FOLDER)
    try:
        _share(folder)
        return _first_free(folder, names)
    except OSError as error:
        raise UserError(
            f"cannot take a slot in {folder}: {error.strerror}. "
            f"Set {FOLDER_VARIABLE} to a folder that all who profile on this host can write."
        ) from None


def _share(folder: Path) -> None:
    with contextlib.suppress(FileExistsError):
        folder.mkdir(parents=True)
        # No sticky bit: with it, Linux may refuse to open another user's file for creation.
        folder.chmod(0o777)


def _first_free(folder: Path, names: list[str]) -> contextlib.AbstractContextManager[object]:
    locks = [filelock.FileLock(folder / f"{name}.lock", mode=0o666) for name in names]
    while True:
        for lock in locks:
            with contextlib.suppress(filelock.Timeout):
                return lock.acquire(blocking=False)
        time.sleep(_POLL_SECONDS)
