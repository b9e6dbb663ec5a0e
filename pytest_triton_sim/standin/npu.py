"""The stand-in's `torch.npu`, `torch_npu` and `tbe`: one idle device of the chosen chip.

The names are those of torch_npu 2.13.0; `tests/benchmarks/standin_names.py` compares the two.
"""

from __future__ import annotations

import collections
import functools
import importlib
import sys
import unittest
from collections.abc import Callable
from typing import Any

from pytest_triton_sim.chips import Chip
from pytest_triton_sim.launch.compat import add_module
from pytest_triton_sim.standin import device, generator, guesses, lacks
from pytest_triton_sim.standin.imports import Placeholder, UnregisteredOperator, absent_libraries

_TRANSFER = "torch_npu.contrib.transfer_to_npu"
#: The modules of `torch_npu.npu` that define its members. Here each has them all.
_PARTS = ("autocast_utils", "graphs", "memory", "npu_config", "random", "streams", "utils")
_NO_OPS = """
    _lazy_init clear_npu_overflow_flag empty_cache empty_virt_addr_cache finalize_dump
    get_device_capability graph_task_group_begin graph_task_update_begin graph_task_update_end
    host_empty_cache init init_dump ipc_collect manual_seed manual_seed_all
    reset_accumulated_host_memory_stats reset_accumulated_memory_stats reset_max_memory_allocated
    reset_max_memory_cached reset_peak_host_memory_stats reset_peak_memory_stats reset_stream_limit
    seed seed_all set_aoe set_compile_mode set_deterministic_level set_device set_dump
    set_mm_bmm_format_nd set_op_timeout_ms set_option set_per_process_memory_fraction set_rng_state
    set_rng_state_all set_stream set_sync_debug_mode set_task_queue_enable super_kernel_scope_begin
    super_kernel_scope_end synchronize use_compatible_impl
"""
_INERT = """
    Event ExternalEvent ExternalStream MemPool NPUGraph Stream StreamContext SyncLaunchStream
    current_stream default_stream device device_of graph graph_pool_handle graph_task_group_end
    stream use_mem_pool
"""
_ZEROS = """
    current_device get_sync_debug_mode initial_seed max_memory_allocated max_memory_cached
    max_memory_reserved memory_allocated memory_cached memory_reserved utilization
"""
_TRUE = """
    get_mm_bmm_format_nd is_available is_bf16_supported is_initialized is_jit_compile_false
    is_support_inf_nan
"""
_FALSE = """
    _is_in_bad_fork are_compatible_impl_enabled can_device_access_peer get_npu_overflow_flag
    is_current_stream_capturing
"""
#: They import, and fail by name: any answer would be made up, or hide a change to the device.
_UNANSWERED = """
    BFloat16Storage BoolStorage ByteStorage CharStorage CubeMathType DoubleStorage FloatStorage
    HalfStorage IntStorage LongStorage NPUPluggableAllocator NpuGraphOpHandler ShortStorage
    caching_allocator_alloc caching_allocator_delete change_current_allocator check_uce_in_memory
    current_blas_handle disable_deterministic_with_backward enable_deterministic_with_backward
    get_cann_version get_soc_version get_task_queue_enable host_memory_stats_as_nested_dict
    memory_stats_as_nested_dict npurt obfuscation_calculate obfuscation_finalize
    obfuscation_initialize register_npu_graph_handler restart_device set_device_limit
    set_stream_limit stop_device stress_detect
"""
_TENSOR_TYPES = "BFloat16 Bool Byte Char Double Float Half Int Long Short"
_AUTOCAST = "get_autocast_dtype is_autocast_enabled set_autocast_dtype set_autocast_enabled"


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
        guesses.note("time", "returns")
        return 1.0  # Drivers divide by it. It reaches no report.


def install(torch: Any, chip: Chip, soc: str) -> None:
    memory = chip.memory_gib * 1024**3
    cores = {"cube_core_num": chip.cube_cores, "vector_core_num": chip.vector_cores}
    properties = lacks.Namespace(
        "torch.npu.get_device_properties()",
        name=soc,
        total_memory=memory,
        L2_cache_size=chip.l2_bytes,
        multi_processor_count=chip.vector_cores,
        **cores,
    )
    answers = {
        **dict.fromkeys(_NO_OPS.split()),
        **dict.fromkeys(_ZEROS.split(), 0),
        **dict.fromkeys(_TRUE.split(), True),
        **dict.fromkeys(_FALSE.split(), False),
        **dict.fromkeys(("get_device_limit", "get_stream_limit"), cores),
        **{name: collections.defaultdict(int) for name in ("host_memory_stats", "memory_stats")},
        "device_count": 1,
        "get_allocator_backend": "native",
        "get_amp_supported_dtype": [torch.float16, torch.bfloat16, torch.float32],
        "get_device_name": soc,
        "get_device_properties": properties,
        "get_per_process_memory_fraction": 1.0,
        "mem_get_info": (memory, memory),
        "memory_snapshot": [],
        "memory_summary": "",
    }
    torch.multiprocessing.spawn = _refuse_to_spawn
    torch.ops.load_library = functools.partial(_load_if_possible, torch.ops.load_library)
    operators = type(torch.ops.npu)
    find = operators.__getattr__
    operators.__getattr__ = lambda namespace, name: _noting_absence(namespace, find, name)
    npu = add_module(
        "torch.npu",
        __path__=[],
        __getattr__=functools.partial(lacks.refuse, "torch.npu"),
        **{name: functools.partial(_answer, value) for name, value in answers.items()},
        **dict.fromkeys(_INERT.split(), Inert),
        **dict.fromkeys(("config", "conv", "matmul", "mstx"), Inert()),
        **{name: Placeholder(f"torch.npu.{name}") for name in _UNANSWERED.split()},
        **{f"{kind}Tensor": getattr(torch, f"{kind}Tensor") for kind in _TENSOR_TYPES.split()},
        **{name: functools.partial(getattr(torch, name), "cpu") for name in _AUTOCAST.split()},
        default_generators=(generator.make_default(torch),),
        get_rng_state=lambda device=None: torch.get_rng_state(),
        get_rng_state_all=lambda: [torch.get_rng_state()],
        make_graphed_callables=lambda callables, *args, **kwargs: callables,
    )
    vars(npu).update(dict.fromkeys(_PARTS, npu))
    device.take_over_accelerator(torch)
    add_module(
        "torch.npu.amp",
        autocast=lambda enabled=True, dtype=torch.float16, **kwargs: torch.autocast(
            "cpu", dtype, enabled, **kwargs
        ),
        GradScaler=functools.partial(torch.amp.GradScaler, "cpu"),
        custom_fwd=functools.partial(torch.amp.custom_fwd, device_type="cpu"),
        custom_bwd=functools.partial(torch.amp.custom_bwd, device_type="cpu"),
    )


def fill_torch_npu(module: Any) -> None:
    if module.__name__ == "torch_npu":
        import torch

        from pytest_triton_sim.standin import native

        module.__version__ = torch.__version__
        module.npu = sys.modules["torch_npu.npu"] = torch.npu
        for part in (*_PARTS, "amp"):
            sys.modules[f"torch_npu.npu.{part}"] = getattr(torch.npu, part)
        for owner in (module, torch.ops.npu):
            vars(owner).update(native.by_name())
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
        module.get_soc_spec = lambda key: (
            specification.get(key) or Placeholder(f"tbe.common.platform.get_soc_spec({key!r})")()
        )
        module.set_current_compile_soc_info = functools.partial(_answer, None)


def _refuse_to_spawn(*args: Any, **kwargs: Any) -> None:
    """Skips the test: its processes would lack the stand-in, and wait for each other in vain."""
    raise unittest.SkipTest("it spawns a process for each of several devices")


def _load_if_possible(load: Callable[[str], None], path: str) -> None:
    """Loads a native library if it needs no CANN. Otherwise each of its operators fails by name."""
    try:
        load(path)
    except OSError as error:
        absent_libraries.append(path)
        print(f"the CPU stand-in goes on without {path}: {error}")


def _noting_absence(namespace: Any, find: Callable[[Any, str], Any], name: str) -> Any:
    try:
        return find(namespace, name)
    except AttributeError as error:
        if name.startswith("__"):
            raise
        operator = f"torch.ops.{namespace.name}.{name}"
        lacks.note(operator)
        raise UnregisteredOperator(str(error), operator) from None


def _answer(value: Any, /, *args: Any, **kwargs: Any) -> Any:
    return value
