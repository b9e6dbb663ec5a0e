"""Runs one application under `msprof op`, to a deadline of our own."""

from __future__ import annotations

import atexit
import contextlib
import functools
import json
import os
import re
import resource
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_triton_sim.backends.msprof.toolchain import Toolchain
from pytest_triton_sim.backends.protocol import Application
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.system import process

#: After SIGINT, msprof has this long to parse what it has.
GRACE_SECONDS = 10.0

# msprof sets the first group for its application, where a value of ours would win. The second
# hides lines of its log. The third stops Triton from launching, or changes what it compiles.
_CLEARED = (
    *("TASK_QUEUE_ENABLE", "IS_SIMULATOR_ENV", "GE_INIT_DISABLE", "MSOP_SOCKET_PATH"),
    *("CAMODEL_SOC_VERSION", "CAMODEL_LOG_PATH", "CAMODEL_CONFIG_PATH", "ENABLE_CA_LOG_TRANS"),
    *("MSOPT_LOG_LEVEL", "INJ_LOG_LEVEL"),
    *("TRITON_INTERPRET", "TRITON_COMPILE_ONLY", "TRITON_REGISTER_TENSOR_MSPROF", "TRITON_DEBUG"),
    *("TRITON_ASCEND_ARCH", "TRITON_ENABLE_SANITIZER", "TRITON_KERNEL_OVERRIDE"),
)
# From this length the tool knows a kernel by the start of its name and a hash.
_HASHED_FROM, _KEPT_BEFORE_HASH = 255, 72


@dataclass(frozen=True)
class ToolRun:
    """One run of the tool."""

    exit: process.Exit
    #: Whether the launch returned before the deadline.
    returned: bool
    #: The folder to which the tool wrote its capture.
    output: Path
    #: The file with all that the tool and its application printed.
    log: Path


def is_named(captured: str, symbol: str) -> bool:
    """Whether a captured kernel is `symbol`, and not a sibling that the tool matched by prefix."""
    if re.fullmatch(rf"{re.escape(symbol)}(_mix_ai[cv]|_\d+)?", captured):
        return True
    may_be_hashed = len(f"{symbol}_mix_aic".encode()) >= _HASHED_FROM
    return may_be_hashed and captured.rpartition("_")[0] == symbol[:_KEPT_BEFORE_HASH]


def private_folder(path: Path) -> Path:
    """Makes a folder that only its owner can use, and returns its real path.

    The 26.0 line refuses a folder that others can write, or one behind a symbolic link.
    """
    try:
        path.mkdir(parents=True, exist_ok=True)
        path.chmod(0o700)
    except OSError as error:
        raise UserError(
            f"cannot make the folder {path}: {error.strerror}. Choose another --triton-sim-dir."
        ) from None
    return path.resolve()


def allow_open_files() -> int:
    """Raises the limit that children inherit, and returns it. A 950 model opens over 7,000."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


class Msprof:
    def __init__(self, toolchain: Toolchain) -> None:
        self._toolchain = toolchain

    def run(
        self,
        flags: Sequence[str],
        application: Application,
        folder: Path,
        timeout: float,
        stop_at: str | None = None,
    ) -> ToolRun:
        """Runs the application, and kills the tool if it prints `stop_at`.

        Getting ready, the launch and parsing each have `timeout` seconds.
        """
        output, log = private_folder(folder / "capture"), folder / "msprof.log"
        # Its own --timeout counts in minutes, leaves grandchildren and does not cover parsing.
        command = [
            *self._toolchain.command,
            *flags,
            f"--output={output}",
            f"--kernel-name={_name_filter(application.symbol)}",
            self._interpreter(),
            *application.python_arguments,
        ]
        # Each of these files ends a stage, and the next stage gets the whole timeout again.
        awaited = {application.receipt, *filter(None, [application.ready])}

        def restart_clock() -> float | None:
            reached = {file for file in awaited if file.exists()}
            awaited.difference_update(reached)
            return timeout if reached else None

        allow_open_files()
        try:
            ended = process.run(
                command,
                timeout=timeout,
                cwd=application.cwd,
                env=self._environment(application.environment),
                log=log,
                extend=restart_clock,
                grace=min(GRACE_SECONDS, timeout),
                stop_at=stop_at.encode() if stop_at else None,
            )
        except OSError as error:
            raise UserError(
                f"cannot start {command[0]}: {error.strerror}. Check that this CANN was built "
                "for this host's processor."
            ) from None
        if not ended.timed_out:  # A receipt from after the interrupt would prove nothing.
            restart_clock()
        returned = application.receipt not in awaited
        return ToolRun(ended, returned, output, log)

    def read_metadata(self, symbol: str) -> dict[str, Any]:
        """What Triton noted when it last compiled this kernel under the tool, if anything."""
        files = self._triton_cache.glob("*/*.json")
        for file in sorted(files, key=lambda file: -file.stat().st_mtime_ns):
            with contextlib.suppress(ValueError):  # The application may have died as it wrote.
                metadata: dict[str, Any] = json.loads(file.read_bytes())
                if is_named(metadata.get("kernel_name", ""), symbol):
                    return metadata
        return {}

    def _environment(self, added: Mapping[str, str]) -> dict[str, str]:
        inherited = process.inherited_environment()
        environment = {k: v for k, v in (inherited | dict(added)).items() if k not in _CLEARED}
        environment.setdefault("ASCEND_TOOLKIT_HOME", str(self._toolchain.home))
        if entries := environment.get("PYTHONPATH"):  # The application starts in another folder.
            absolute = (str(Path(entry).absolute()) for entry in entries.split(os.pathsep))
            environment["PYTHONPATH"] = os.pathsep.join(absolute)
        return environment | {
            "ASCEND_HOME_PATH": str(self._toolchain.home),
            "TRITON_DISABLE_LINE_INFO": "0",
            # A cached binary may name another copy of the source, so kernels always compile. The
            # cache spares later runs the launcher's precompiled header, which is slow to build.
            "TRITON_ALWAYS_COMPILE": "1",
            "TRITON_CACHE_DIR": str(self._triton_cache),
            "NO_COLOR": "1",  # The application may write to a terminal.
        }

    def _interpreter(self) -> str:
        """A path to Python without a space, since msprof cuts its application at every one."""
        if " " not in sys.executable:
            return sys.executable
        # A link to the whole environment, since Python finds its packages from its own path.
        python, link = Path(sys.executable), self._scratch_folder / "python"
        if not link.is_symlink():
            link.symlink_to(python.parents[1])
        linked = str(link / python.parent.name / python.name)
        if " " in linked:
            raise UserError(
                f"msprof cannot start {sys.executable}, because its path has a space. "
                "Set TMPDIR to a folder without one, or move the Python environment."
            )
        return linked

    @property
    def _triton_cache(self) -> Path:
        return self._scratch_folder / "triton-cache"

    @functools.cached_property
    def _scratch_folder(self) -> Path:
        """A temporary folder that is removed when this process ends."""
        scratch = tempfile.TemporaryDirectory(prefix="triton-sim-")
        atexit.register(scratch.cleanup)
        return Path(scratch.name)


def _name_filter(symbol: str) -> str:
    """The value of --kernel-name, which is a prefix of letters, digits and underscores."""
    if len(f"{symbol}_mix_aic".encode()) >= _HASHED_FROM:
        symbol = symbol[:_KEPT_BEFORE_HASH]
    pattern = re.sub(r"[^A-Za-z0-9_]+", "*", symbol)
    return pattern if pattern == symbol else f"{pattern}*"
