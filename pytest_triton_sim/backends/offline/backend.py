"""Forks a warm process for each launch, and gives its profile or the reason for none."""

from __future__ import annotations

import contextlib
import os
import sys
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_triton_sim.backends.offline import child_result
from pytest_triton_sim.backends.offline.child_result import ChildResult, Message
from pytest_triton_sim.backends.protocol import NoProfile, Request
from pytest_triton_sim.compiler import gaps, patience, private_env, releases
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.model import Checked, Evidence, Profile, Reason, Touched
from pytest_triton_sim.system import codec, process
from pytest_triton_sim.system.warm import WarmTree

_LOG = "offline.log"
_REINSTALL = "pip install --force-reinstall --no-deps triton-ascend==3.2.0"


@dataclass(frozen=True)
class OfflineBackend:
    """The back end that compiles a launch and estimates it, with no device and no CANN."""

    #: The chip to estimate for.
    soc: str
    #: The versions of the compiler and the model, and the release whose defaults are imitated.
    toolchain: dict[str, str]
    #: The compiler's private environment, or None if the compiler is installed in this one.
    environment: Path | None = None
    name: str = "offline"
    evidence: Evidence = "estimate"
    #: The small tensors that every recording keeps are enough for an estimate.
    needs_tensor_data: bool = False
    #: Whether to spend a few more compiles on cures: a size that fits, or one that is faster.
    seeks_cures: bool = True
    #: The log of each answer so far that the machine had a part in, such as a timeout.
    mishaps: list[Path] = field(default_factory=list, compare=False, repr=False)
    #: Its warm processes, and those of them that no thread is using.
    _trees: list[WarmTree] = field(default_factory=list, compare=False, repr=False)
    _idle: list[WarmTree] = field(default_factory=list, compare=False, repr=False)

    def profile(self, request: Request) -> Profile:
        release = self.toolchain["defaults"]
        if found := gaps.check_values(request.launch):
            gap, place = found
            raise NoProfile(gap.refusal(releases.RELEASES[release], place).reason)
        if request.launch.unbundled:
            why = f"the kernel cannot be rebuilt: {request.launch.unbundled}"
            raise NoProfile(Reason("bundling", why))
        order = child_result.Order(
            str(request.launch_path.absolute()),
            self.soc,
            release,
            self.seeks_cures and request.explains,
            request.explains,
            str(request.compiled.absolute()) if request.compiled else None,
        )
        folder = request.folder.absolute()
        result = self._ask(Message(str(folder), request.timeout, estimate=order))
        if result.reason:
            raise NoProfile(result.reason, folder / _LOG)
        assert result.profile is not None
        return replace(result.profile, log=str(folder / _LOG))

    def check(
        self, launch: Launch, order: child_result.CheckOrder, folder: Path, timeout: float
    ) -> Checked | None:
        """A launch's hazards, or None if the front end cannot take it. It works in `folder`."""
        if gaps.check_values(launch) or launch.unbundled:
            return None
        return self._ask(Message(str(folder.absolute()), timeout, check=order)).checked

    def count_touched(
        self, launch: Launch, order: child_result.CountOrder, folder: Path, timeout: float
    ) -> tuple[Touched, ...] | None:
        """What a launch touches of each tensor, or None if the front end cannot take it."""
        if gaps.check_values(launch) or launch.unbundled:
            return None
        return self._ask(Message(str(folder.absolute()), timeout, count=order)).touched

    def is_long(self, order: child_result.CountOrder, folder: Path, timeout: float) -> bool:
        """Whether a launch has so many operations that its compile may be slow."""
        result = self._ask(Message(str(folder.absolute()), timeout, length=order))
        if result.reason:
            return result.reason.kind == "timeout"
        return (result.length or 0) > patience.LIMITS.long_operations

    def _ask(self, message: Message) -> ChildResult:
        folder, timeout = Path(message.folder), message.timeout
        folder.mkdir(parents=True, exist_ok=True)
        with self._idle_tree() as tree:
            ended = tree.run(codec.encode(message), timeout=timeout, log=folder / _LOG)
        try:
            result = codec.loads(ChildResult, (folder / child_result.FILE).read_bytes())
        except (OSError, ValueError):
            result = ChildResult(reason=_no_result_reason(ended, timeout), is_disturbed=True)
        if result.is_disturbed:
            self.mishaps.append(folder / _LOG)
        if result.broken_toolchain:
            fix = "triton-sim setup" if self.environment else _REINSTALL
            raise UserError(f"{result.broken_toolchain}. Run: {fix} (log: {folder / _LOG})")
        return result

    def warm_tree(self, module: str) -> WarmTree:
        """Makes warm processes that run one of our modules with the compiler's Triton."""
        child = [sys.executable, "-m", module]
        if self.environment:
            child = private_env.command(self.environment, module)
        # Not the user's folder, where a file could hide a library.
        return WarmTree(child, Path(os.sep), _environment())

    def warm_up(self) -> None:
        """Starts the compiler's process, so that it imports Triton while this one goes on."""
        with self._idle_tree() as tree:
            tree.start()

    def interrupt(self) -> None:
        """Ends the work of all threads. It is the one method that may be called during that."""
        for tree in self._trees:
            tree.interrupt()

    def close(self) -> None:
        for tree in self._trees:
            tree.close()

    @contextlib.contextmanager
    def _idle_tree(self) -> Iterator[WarmTree]:
        """A warm process for this thread alone. It ends with the back end."""
        try:
            tree = self._idle.pop()
        except IndexError:
            tree = self.warm_tree(f"{__package__}.child")
            self._trees.append(tree)
            weakref.finalize(self, tree.close)
        try:
            yield tree
        finally:
            self._idle.append(tree)


def _environment() -> dict[str, str]:
    """The child's environment, without the `TRITON_*` settings.

    The launch carries those that count, and others would make results vary.
    """
    settings = ("TRITON_", "MLIR_", "LLVM_IR_")
    inherited = process.inherited_environment()
    kept = {name: value for name, value in inherited.items() if not name.startswith(settings)}
    if "PYTHONPATH" in kept:  # The child works in another folder.
        entries = kept["PYTHONPATH"].split(os.pathsep)
        kept["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, entries))
    return kept | {
        "TRITON_DISABLE_LINE_INFO": "0",
        "PYTHONUTF8": "1",
        "PYTHONUNBUFFERED": "1",
        "OPENBLAS_NUM_THREADS": "1",
    }


def _no_result_reason(ended: process.Exit, timeout: float) -> Reason:
    """Why a child left no result."""
    stage = child_result.last_stage(ended.output)
    if ended.timed_out:
        return Reason(stage, f"no result within {timeout:g} s", "timeout")
    last = ended.output.strip().rpartition("\n")[2] if ended.code > 0 else ""
    detail = "" if not last or last.startswith(child_result.STAGE) else f": {last:.200}"
    return Reason(stage, f"the child process {ended.describe()} and left no result{detail}")
