"""The CPU stand-in: lets code written for an NPU run as far as its launches.

Installing it imports nothing. Each library is adapted if and when user code imports it.

1. `device.py`, `npu.py`, `triton_driver.py`: what user code sees of an NPU.
2. `execution.py`: skips a launch, or interprets it if its results may steer later ones.
3. `storages.py`: the one state of each tensor's memory, which the modules below keep up to date.
4. `watch.py`: sees torch's operators. It spreads `taint.py`'s marks, and `deferred.py` puts off
   large work. `limits.py` says how much work is done.
5. `host_reads.py`, `raw_access.py`: give host code true values, or else tell `guesses.py`.
6. `flow/`: says whether a guess can reach a later launch.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from pytest_triton_sim import chips
from pytest_triton_sim.standin import device, imports, npu, overrides, triton_driver
from pytest_triton_sim.system import process


def install(soc: str, stubs: Iterable[str]) -> None:
    """Plays the chip `soc`, and supplies an empty package for each name in `stubs`."""
    chip = chips.nearest_chip(soc)
    # A real torch_npu must not load itself, and nothing may compile what the stand-in patched.
    process.set_privately(
        TORCH_DEVICE_BACKEND_AUTOLOAD="0", TORCHDYNAMO_DISABLE="1", PYTORCH_JIT="0"
    )
    imports.provide("torch_npu", npu.fill_torch_npu)
    imports.provide("tbe", lambda module: npu.fill_tbe(module, chip))
    imports.stubs += stubs
    imports.absent_libraries += imports.stubs
    for name in imports.stubs:
        imports.provide(name)
    imports.when_imported("torch._compile", _spare_dynamo)
    imports.when_imported("torch", device.install)
    imports.when_imported("torch", overrides.install)
    imports.when_imported("torch", lambda torch: npu.install(torch, chip, soc))
    imports.when_imported("triton", lambda triton: triton_driver.install(triton, chip, soc))


def _spare_dynamo(module: Any) -> None:
    """Stops torch from importing dynamo only to turn it off. That takes seconds, and it is off."""

    def unchanged(fn: Any = None, recursive: bool = True) -> Any:
        return unchanged if fn is None else fn

    module._disable_dynamo = unchanged
