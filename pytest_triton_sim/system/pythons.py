"""Finds the Python interpreters of this machine."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_triton_sim.system import process

_ASK = (
    "import sys; print('%s %d.%d' % (sys.implementation.name, *sys.version_info[:2]), flush=True); "
    "import ensurepip, venv"
)
#: Where tools keep the Pythons that they install: a variable, its default, and the folders below.
_MANAGED = (
    ("PYENV_ROOT", "~/.pyenv", "versions/*"),
    ("UV_PYTHON_INSTALL_DIR", "~/.local/share/uv/python", "*"),
    ("MAMBA_ROOT_PREFIX", "~/micromamba", "envs/*"),
    ("CONDA_ENVS_PATH", "~/.conda/envs", "*"),
    ("RUNNER_TOOL_CACHE", "/opt/hostedtoolcache", "Python/*/*"),
)


def candidates(versions: Sequence[str]) -> Iterator[str]:
    """Yields Pythons that may fit: this one, those on `PATH`, and those of pyenv, uv or conda."""
    yield sys.executable
    folders = list(map(Path, os.get_exec_path()))
    for variable, default, pattern in _MANAGED:
        root = Path(os.path.expanduser(os.environ.get(variable) or default))  # noqa: PTH111
        folders += sorted(root.glob(f"{pattern}/bin"))
    if conda := os.environ.get("CONDA_EXE"):
        folders += [Path(conda).parent, *sorted(Path(conda).parent.parent.glob("envs/*/bin"))]
    found = (shutil.which(f"python{v}", path=folder) for v in versions for folder in folders)
    yield from dict.fromkeys(filter(None, found))


def why_unfit(program: str, versions: Sequence[str]) -> str | None:
    """Why a program cannot make a virtual environment of one of these versions, or None."""
    try:
        ended = process.run([program, "-I", "-c", _ASK], timeout=60)
    except OSError as error:
        return f"cannot be run: {error.strerror}"
    said = next((line for line in ended.output.splitlines() if line.startswith("cpython ")), None)
    if said is None:
        return "is no CPython 3"
    version = said.split()[1]
    if version not in versions:
        return f"is Python {version}"
    return f"lacks ensurepip (on Debian, install python{version}-venv)" if ended.code else None
