"""A fake `torch_npu`, for tests of what happens on a device or under the simulator.

"npu" tensors live in host memory. Triton's own JITFunction, Autotuner and CompiledKernel run
unchanged, over the driver in `runtime`.
"""

import sys
import types

import torch
from support.fake_cann import injection
from support.synthetic_capture import Instr
from torch.overrides import TorchFunctionMode

from torch_npu import runtime

__version__ = "0+fake"
_FILLS = {"zeros", "ones", "full", "zeros_like", "ones_like", "rand", "randn", "arange"}


def _is_npu(value):
    return isinstance(value, str | torch.device) and str(value).startswith("npu")


class _OnHost(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        if _is_npu(kwargs.get("device")):
            kwargs["device"] = "cpu"
            if name in _FILLS:  # On a device these are kernels, and the simulator runs them all.
                injection.launch(name.title(), {"core0.veccore0": [Instr("VDUP", "VECTOR", 9)]})
        if name == "to":
            if any(map(_is_npu, args)) and injection.scenario().get("pool", 2**62) < args[0].nbytes:
                raise RuntimeError("NPU out of memory")
            args = ["cpu" if _is_npu(argument) else argument for argument in args]
        return function(*args, **kwargs)


class Event:
    """Time on the fake device passes only in launches."""

    def __init__(self, enable_timing=False):
        self.at = 0.0

    def record(self):
        self.at = runtime.milliseconds

    def elapsed_time(self, end):
        return end.at - self.at


def _copy_to_host(storage):
    injection.record("copy", size=storage.nbytes())
    return storage.clone()


npu = types.ModuleType("torch.npu")
vars(npu).update(
    Event=Event,
    is_available=lambda: True,
    is_initialized=lambda: True,
    device_count=lambda: 1,
    current_device=lambda: 0,
    set_device=lambda device: None,
    synchronize=lambda device=None: None,
    manual_seed=lambda seed: None,
    manual_seed_all=lambda seed: None,
    _is_in_bad_fork=lambda: False,
    get_device_name=lambda device=None: runtime.chip(),
)
torch.utils.rename_privateuse1_backend("npu")
torch.npu = sys.modules["torch.npu"] = npu
torch.Tensor.npu = lambda tensor, *args, **kwargs: tensor.clone()
torch.UntypedStorage.cpu = _copy_to_host
_OnHost().__enter__()
runtime.install()
