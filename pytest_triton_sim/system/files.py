"""Small file helpers."""

from __future__ import annotations

import errno
import hashlib
import os
import re
import uuid
from pathlib import Path

from pytest_triton_sim.errors import UserError

DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES)


def unwritable(folder: Path, error: OSError) -> UserError:
    return UserError(
        f"cannot write to {folder}: {error.strerror or error}. "
        "Free some space there, or choose another folder with --triton-sim-dir."
    )


def write_atomically(path: Path, content: str | bytes | memoryview) -> None:
    """Writes a file so that readers see the old one or the whole new one, even after a crash."""
    data = content.encode("utf-8", "backslashreplace") if isinstance(content, str) else content
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def relative(path: Path | str, root: Path) -> str:
    """How reports spell a path: relative to the root, with forward slashes."""
    return os.path.relpath(path, root).replace(os.sep, "/")


def folder_name(text: str, salt: str = "") -> str:
    """A short, safe name that shows what the text was about, and differs when the text does."""
    digest = hashlib.sha256(ascii((text, salt)).encode()).hexdigest()[:10]
    return f"{re.sub(r'[^A-Za-z0-9_]+', '-', text)[-60:].strip('-')}-{digest}"
