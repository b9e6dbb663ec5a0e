"""Errors that users see."""

import errno
from pathlib import Path

DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES)


class UserError(Exception):
    """Bad input or a broken set-up. The message names the cause and the fix; no traceback shows."""


def unwritable(folder: Path, error: OSError) -> UserError:
    return UserError(
        f"cannot write to {folder}: {error.strerror or error}. "
        "Free some space there, or choose another folder with --triton-sim-dir."
    )
