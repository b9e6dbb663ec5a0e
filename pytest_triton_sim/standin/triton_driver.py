"""Triton's runtime driver on the stand-in. It describes the device, and runs nothing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pytest_triton_sim.chips import Chip, is_950
from pytest_triton_sim.launch import compat
from pytest_triton_sim.standin import guesses, lacks, triton_runtime
from pytest_triton_sim.standin.device import NPU


def install(triton: Any, chip: Chip, soc: str) -> None:
    from triton.backends.compiler import GPUTarget

    compat.install()
    properties = {
        "max_shared_mem": 1,  # As the real driver answers.
        "num_aicore": chip.cube_cores,
        "num_vectorcore": chip.vector_cores,
    }
    utils = lacks.Namespace(
        "driver.active.utils",
        get_device_properties=lambda device=None: dict(properties),
        get_arch=lambda: soc,
        get_aicore_num=lambda: chip.cube_cores,
        get_aivector_core_num=lambda: chip.vector_cores,
    )
    driver = lacks.Namespace(
        "driver.active",
        is_active=lambda: True,
        utils=utils,
        get_current_target=lambda: GPUTarget("npu", soc, 0),
        get_current_device=lambda: 0,
        set_current_device=lambda device: None,
        get_current_stream=lambda device=None: 0,
        get_active_torch_device=lambda: NPU,
        get_device_interface=lambda: __import__("torch").npu,
        get_benchmarker=lambda: _run_once,
    )
    _make_the_only_active(triton, driver)
    triton_runtime.install(triton, _run_once, is_950(soc))
    triton.testing.do_bench = triton.testing.do_bench_npu = _run_once
    triton.testing.Mark.run = _run_first_point


def _make_the_only_active(triton: Any, driver: Any) -> None:
    """Libraries count the back ends whose driver `is_active`, and this host may have a GPU."""
    from triton.backends import Backend, backends

    for each in backends.values():
        each.driver.is_active = staticmethod(lambda: False)
    kind = type("NPUDriver", (), {"__new__": lambda cls: driver, "is_active": driver.is_active})
    backends["ascend"] = Backend(getattr(backends.get("ascend"), "compiler", None), kind)
    triton.runtime.driver.set_active(driver)


def _run_once(
    function: Callable[[], Any], *args: Any, quantiles: Sequence[float] | None = None, **kwargs: Any
) -> float | list[float]:
    """Calls a benchmark once, to show its launches. The time is a dummy that reaches no report."""
    function()
    guesses.note("time", "returns")
    return [1.0] * len(quantiles) if quantiles and len(quantiles) > 1 else 1.0


def _run_first_point(report: Any, *args: Any, **kwargs: Any) -> None:
    """Runs the first size of a `perf_report`, whose sweep and plot would mean nothing here."""
    benchmarks = report.benchmarks if isinstance(report.benchmarks, list) else [report.benchmarks]
    for benchmark in benchmarks:
        x = benchmark.x_vals[0]
        values = x if isinstance(x, list | tuple) else [x] * len(benchmark.x_names)
        point = dict(zip(benchmark.x_names, values, strict=True))
        for line in benchmark.line_vals:
            report.fn(**point, **{benchmark.line_arg: line}, **benchmark.args)
