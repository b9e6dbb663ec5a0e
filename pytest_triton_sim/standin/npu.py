"""The stand-in's `torch.npu`, `torch_npu` and `tbe`: one idle device of the chosen chip."""

from __future__ import annotations

import functools
import importlib
import sys
import types
import unittest
from collections.abc import Callable
from typing import Any

from pytest_triton_sim.chips import Chip
from pytest_triton_sim.launch.compat import add_module
from pytest_triton_sim.standin import device

_TRANSFER = "torch_npu.contrib.transfer_to_npu"
_NO_OPS = (
    *("empty_cache", "init", "manual_seed", "manual_seed_all", "reset_max_memory_allocated"),
    *("reset_peak_memory_stats", "set_compile_mode", "set_device", "set_option", "set_rng_state"),
    *("set_rng_state_all", "set_stream", "synchronize"),
)
_INERT = (
    *("Event", "NPUGraph", "Stream", "current_stream", "default_stream"),
    *("device", "graph", "stream"),
)
_ZEROS = (
    *("current_device", "max_memory_allocated", "max_memory_reserved", "memory_allocated"),
    *("memory_reserved", "_is_in_bad_fork", "is_current_stream_capturing"),
)


class Inert:
    """Streams, events, graphs, guards and the profiler: whatever is asked, nothing happens."""

    npu_stream = 0

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __getattr__(self, name: str) -> Inert:
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> Inert:
        return self

    def __enter__(self) -> Inert:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def elapsed_time(self, end: object) -> float:
        return 1.0  # Drivers divide by it. It reaches no report.


def install(torch: Any, chip: Chip, soc: str) -> None:
    memory = chip.memory_gib * 1024**3
    properties = types.SimpleNamespace(
        name=soc,
        total_memory=memory,
        cube_core_num=chip.cube_cores,
        vector_core_num=chip.vector_cores,
        multi_processor_count=chip.vector_cores,
    )
    answers = {
        **dict.fromkeys(_NO_OPS),
        **dict.fromkeys(_ZEROS, 0),
        **dict.fromkeys(("is_available", "is_initialized", "is_bf16_supported"), True),
        "device_count": 1,
        "get_device_name": soc,
        "get_device_properties": properties,
        "get_device_limit": {
            "cube_core_num": chip.cube_cores,
            "vector_core_num": chip.vector_cores,
        },
        "mem_get_info": (memory, memory),
    }
    torch.multiprocessing.spawn = _refuse_to_spawn
    torch.ops.load_library = functools.partial(_load_if_possible, torch.ops.load_library)
    add_module(
        "torch.npu",
        **{name: functools.partial(_answer, value) for name, value in answers.items()},
        **dict.fromkeys(_INERT, Inert),
        **dict.fromkeys(("config", "conv", "matmul"), Inert()),
        default_generators=(torch.default_generator,),
        get_rng_state=lambda device=None: torch.get_rng_state(),
    )
    add_module(
        "torch.npu.amp",
        autocast=lambda enabled=True, dtype=torch.float16, **kwargs: torch.autocast(
            "cpu", dtype, enabled, **kwargs
        ),
        custom_fwd=functools.partial(torch.amp.custom_fwd, device_type="cpu"),
        custom_bwd=functools.partial(torch.amp.custom_bwd, device_type="cpu"),
    )
    torch.npu.utils = torch.npu.memory = torch.npu  # Where torch_npu defines these functions.


def fill_torch_npu(module: Any) -> None:
    if module.__name__ == "torch_npu":
        import torch

        module.__version__ = torch.__version__
        module.npu = sys.modules["torch_npu.npu"] = torch.npu
        module.profiler = sys.modules["torch_npu.profiler"] = Inert()  # type: ignore[assignment]
    elif module.__name__ == "torch_npu.contrib":
        module.__getattr__ = _contrib_member
    elif module.__name__ == _TRANSFER:
        device.take_over_cuda(sys.modules["torch"])


def _contrib_member(name: str) -> Any:
    if f"torch_npu.contrib.{name}" != _TRANSFER:
        raise AttributeError(name)
    return importlib.import_module(_TRANSFER)


def fill_tbe(module: Any, chip: Chip) -> None:
    """CANN's platform description, from which libraries size their tiles."""
    specification = {
        "UB_SIZE": chip.ub_bytes,
        "L1_SIZE": chip.l1_bytes,
        "L0C_SIZE": chip.l0c_bytes,
        "CORE_NUM": chip.cube_cores,
        "FULL_SOC_VERSION": chip.name,
    }
    if module.__name__ == "tbe.common.platform":
        module.get_soc_spec = specification.__getitem__
        module.set_current_compile_soc_info = functools.partial(_answer, None)


def _refuse_to_spawn(*args: Any, **kwargs: Any) -> None:
    """Skips the test: its processes would lack the stand-in, and wait for each other in vain."""
    raise unittest.SkipTest("it spawns a process for each of several devices")


def _load_if_possible(load: Callable[[str], None], path: str) -> None:
    """Loads a native library if it needs no CANN. Otherwise each of its operators fails by name."""
    try:
        load(path)
    except OSError as error:
        print(f"the CPU stand-in goes on without {path}: {error}")


def _answer(value: Any, /, *args: Any, **kwargs: Any) -> Any:
    return value
