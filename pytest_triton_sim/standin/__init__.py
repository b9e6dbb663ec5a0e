"""The CPU stand-in: lets code written for an NPU run as far as its launches.

Installing it imports nothing. Each library is adapted if and when user code imports it.
"""

from __future__ import annotations

from collections.abc import Iterable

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
    for name in stubs:
        imports.provide(name)
    imports.when_imported("torch", device.install)
    imports.when_imported("torch", overrides.install)
    imports.when_imported("torch", lambda torch: npu.install(torch, chip, soc))
    imports.when_imported("triton", lambda triton: triton_driver.install(triton, chip, soc))
