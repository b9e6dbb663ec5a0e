"""Compiles and walks the cures that an estimate wants to try."""

from __future__ import annotations

import contextlib
import io
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_triton_sim.accesses.kernel import Kernel
from pytest_triton_sim.backends.offline.checking import account_for_estimate
from pytest_triton_sim.backends.offline.walking import walk
from pytest_triton_sim.chips import CHIPS
from pytest_triton_sim.compiler import fitting, frontend, triton_ir
from pytest_triton_sim.compiler.failures import Refusal
from pytest_triton_sim.compiler.frontend import Parsed
from pytest_triton_sim.compiler.ir.editor import Editor
from pytest_triton_sim.compiler.ir.reader import read
from pytest_triton_sim.compiler.patience import OutOfTime, Patience
from pytest_triton_sim.compiler.releases import Release
from pytest_triton_sim.estimator.causes.what_if import Edit
from pytest_triton_sim.estimator.walked import WalkedLaunch
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.model import Reason


@dataclass(frozen=True)
class CompiledTrials:
    """Tries variants of one stored launch, in the time that its own compile has left."""

    launch_path: Path
    soc: str
    release: Release
    patience: Patience

    def walk(self, launch: Launch, edit: Edit | None = None) -> WalkedLaunch | None:
        try:
            with _quiet_folder() as folder:
                with self.patience.limited():
                    parsed = frontend.parse(launch, self.soc, self.release)
                    parsed = _edited(parsed, launch, edit) if edit else parsed
                    made = fitting.compile_parsed(parsed, launch, self.soc, self.release, folder)
                ir = triton_ir.in_generic_form(parsed.ir)
                account = account_for_estimate(ir, launch, self.launch_path)
                return walk(*made, launch, self.launch_path, CHIPS[self.soc], account)
        except Refusal:
            return None
        except OutOfTime:
            raise Refusal(Reason("compiling", kind="timeout")) from None


def _edited(parsed: Parsed, launch: Launch, edit: Edit) -> Parsed:
    module = read(triton_ir.in_generic_form(parsed.ir).text)
    editor = Editor(module)
    edit(Kernel(module, parsed.ir.parameters, launch), editor)
    text = triton_ir.run_adapter(editor.text(), "--mlir-print-debuginfo")
    return replace(parsed, ir=replace(parsed.ir, text=text))


@contextlib.contextmanager
def _quiet_folder() -> Iterator[Path]:
    """A place for a trial's files. Its output stays out of the launch's log, whose errors count."""
    with tempfile.TemporaryDirectory() as name, contextlib.redirect_stdout(io.StringIO()):
        yield Path(name)
