"""Takes the account of a stored launch and looks for its hazards, in the compiler's process."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pytest_triton_sim.accesses import spans
from pytest_triton_sim.accesses.account import Account, Contents
from pytest_triton_sim.accesses.accounting import take_account
from pytest_triton_sim.accesses.kernel import Kernel
from pytest_triton_sim.accesses.limits import LIMITS
from pytest_triton_sim.accesses.spans import Spans
from pytest_triton_sim.accesses.tiles import Array
from pytest_triton_sim.backends.offline.compile_once import triton_ir_once
from pytest_triton_sim.compiler.failures import Refusal
from pytest_triton_sim.compiler.ir.reader import read
from pytest_triton_sim.compiler.triton_ir import TritonIr
from pytest_triton_sim.hazards import check, uninitialized
from pytest_triton_sim.launch import spec
from pytest_triton_sim.model import Checked, EmptyStorage, Writer


def account_for_estimate(ir: TritonIr, launch: spec.Launch, path: Path) -> Account | None:
    """The account of the launch stored at `path`, from its generic IR, if it has programs."""
    if not math.prod(launch.grid):
        return None
    kernel = Kernel(read(ir.text), ir.parameters, launch)
    return take_account(kernel, _contents(launch, path), keeps_addresses=True)


def _contents(launch: spec.Launch, path: Path) -> Contents:
    @functools.cache
    def contents(storage: int) -> Array | None:
        blob = spec.blob_path(path, launch.storages[storage])
        return np.fromfile(blob, np.uint8) if blob else None

    return contents


@dataclass(frozen=True)
class Accountant:
    """Takes accounts of stored launches."""

    soc: str
    #: The session's folder for compiled kernels.
    store: Path
    #: The seconds after which this process is ended.
    timeout: float = 600

    def kernel(self, path: Path) -> Kernel:
        """Raises `Refusal` if Triton's front end does not take the launch."""
        launch = spec.load(path)
        ir = triton_ir_once(launch, self.soc, self.store, self.timeout)
        return Kernel(read(ir.text), ir.parameters, launch)

    def account(self, path: Path, for_tuning: bool = False) -> Account:
        kernel = self.kernel(path)
        contents = _contents(kernel.launch, path)
        most_rows = LIMITS.storing_rows if for_tuning else LIMITS.programs
        return take_account(kernel, contents, most_rows, for_tuning=for_tuning)

    def check(self, path: Path, empties: Sequence[EmptyStorage], folder: Path) -> Checked:
        """The hazards of a launch. The earlier launches that its `empties` name are in `folder`."""
        account = self.account(path)
        account_of = functools.cache(lambda name: self._account_if_any(folder / name))

        def written_by(writer: Writer, whole: Spans) -> Spans:
            earlier = account_of(writer.file)
            return earlier.may_write(writer.storage) if earlier else whole

        read_storages = {each.storage for each in account.accesses if each.uses_old_value}
        read_empties = [each for each in empties if each.storage in read_storages]
        followed = [each for each in read_empties if each.is_followed]
        unwritten = {}
        for empty in followed:
            whole = account.all_of(empty.storage)
            left = whole.without(spans.union(map(uninitialized.bytes_of, empty.views)))
            for writer in empty.writers:
                left = left.without(written_by(writer, whole)) if len(left) else left
            unwritten[empty.storage] = left
        checked = check.check(account, unwritten)
        return checked if followed == read_empties else replace(checked, is_whole=False)

    def _account_if_any(self, path: Path) -> Account | None:
        try:
            return self.account(path)
        except Refusal:
            return None
