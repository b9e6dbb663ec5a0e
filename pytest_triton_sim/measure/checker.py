"""Gets a launch's hazards, from the cache or from the offline compiler's process."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_triton_sim.backends.offline.backend import OfflineBackend
from pytest_triton_sim.backends.offline.child_result import CheckOrder, CountOrder
from pytest_triton_sim.compiler import unrolling
from pytest_triton_sim.measure.measurement import LaunchFile
from pytest_triton_sim.model import Checked, EmptyStorage, Touched
from pytest_triton_sim.system import codec
from pytest_triton_sim.workspace import cache
from pytest_triton_sim.workspace.folders import Workspace

_CHECKING_CODE = ("accesses", "backends", "compiler", "hazards", "interpreter", "launch", "model")


@dataclass(frozen=True)
class Checker:
    """Looks for hazards, whichever back end profiles the launches."""

    offline: OfflineBackend
    workspace: Workspace
    #: Seconds for one launch.
    timeout: float
    use_cache: bool

    def check(
        self, file: LaunchFile, empties: Sequence[EmptyStorage] = (), folder: Path | None = None
    ) -> Checked | None:
        """A launch's hazards, or None if the offline tools cannot take it.

        The earlier launches that its `empties` name lie in `folder`, or else beside it.
        """
        folder, workspace = folder or file.path.parent, self.workspace
        key = _key("check", file, _histories(empties, folder))
        store = workspace.entries(self.use_cache)
        if known := cache.read(store, key):
            return codec.loads(Checked, known)
        order = CheckOrder(
            str(file.path.absolute()),
            self.offline.soc,
            str(workspace.compiled.absolute()),
            tuple(empties),
            str(folder.absolute()),
        )
        with workspace.profile_folder(f"check-{key[:16]}") as own:
            checked = self.offline.check(file.launch, order, own, self.timeout)
            if checked:  # Else its log says why.
                workspace.discard_profile(own)
                cache.write(store, key, codec.dumps(checked).encode())
        return checked

    def count_touched(self, file: LaunchFile) -> tuple[Touched, ...] | None:
        """What a launch touches of each tensor, or None if the tools cannot take it."""
        workspace, key = self.workspace, _key("count", file)
        store = workspace.entries(self.use_cache)
        if known := cache.read(store, key):
            return codec.loads(tuple[Touched, ...], known)
        compiled = str(workspace.compiled.absolute())
        order = CountOrder(str(file.path.absolute()), self.offline.soc, compiled)
        with workspace.profile_folder(f"count-{key[:16]}") as own:
            found = self.offline.count_touched(file.launch, order, own, self.timeout)
            if found is not None:
                workspace.discard_profile(own)
                cache.write(store, key, codec.dumps(found).encode())
        return found

    def is_long(self, file: LaunchFile) -> bool:
        """Whether a launch is unrolled so far that its compile may be slow."""
        launch, workspace = file.launch, self.workspace
        if not unrolling.unrolls(launch):
            return False
        key, store = _key("length", file), workspace.entries(self.use_cache)
        if known := cache.read(store, key):
            return codec.loads(bool, known)
        compiled = str(workspace.compiled.absolute())
        order = CountOrder(str(file.path.absolute()), self.offline.soc, compiled)
        with workspace.profile_folder(f"length-{key[:16]}") as own:
            found = self.offline.is_long(order, own, self.timeout)
            workspace.discard_profile(own)
        cache.write(store, key, codec.dumps(found).encode())
        return found


def _histories(empties: Sequence[EmptyStorage], folder: Path) -> list[object]:
    return [
        (
            replace(each, file=None, line=None, writers=()),
            [(LaunchFile(folder / name).launch.digest(), number) for name, number in each.writers],
        )
        for each in empties
    ]


def _key(question: str, file: LaunchFile, histories: Sequence[object] = ()) -> str:
    """Identifies a check by content, whatever its files are called and its lines numbered."""
    parts = [question, file.launch.digest(), histories, cache.own_code(*_CHECKING_CODE)]
    return codec.digest(*parts)
