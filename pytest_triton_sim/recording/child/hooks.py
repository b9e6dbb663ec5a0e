"""Hands every launch to the observer, by patching Triton's `JITFunction` and `CompiledKernel`.

Launches arrive through `JITFunction.run`, or through the compiled kernel that an earlier `run` or
`warmup` returned, as with `libentry`. Checked against triton-ascend 3.2.0 and 3.5.0.
"""

from __future__ import annotations

import contextlib
import functools
import types
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from pytest_triton_sim.launch import compat
from pytest_triton_sim.launch.describe import Call, bind, resolve_grid
from pytest_triton_sim.recording.child import bodies, origins
from pytest_triton_sim.recording.child.observer import Observer
from pytest_triton_sim.recording.child.tuning import AutotunerHook

_FIRST_CALL = "_triton_sim_call"


def install(observer: Observer) -> None:
    import triton
    from triton.compiler import CompiledKernel
    from triton.runtime import Autotuner, Heuristics, JITFunction, KernelInterface

    if not triton.__version__.startswith("3."):
        raise RuntimeError(f"Triton {triton.__version__} is not supported; use triton-ascend 3.x")
    compat.install()
    bodies.watch_triton(JITFunction)
    origins.install(observer.job.setup)
    tuning = AutotunerHook(observer)
    tuning.install(Autotuner, KernelInterface)
    tuning.follow_heuristics(Heuristics)
    real_run, real_runner = JITFunction.run, CompiledKernel.__getitem__

    def launch(call: Call, execute: Callable[[], Any]) -> Any:
        if not observer.job.setup.device:
            bodies.note_launch(call, observer.job.setup.verifies)
        return observer.launch(call, execute, tuning.alternatives)

    @functools.wraps(real_run)
    def run(jit: Any, /, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any) -> Any:
        def execute() -> Any:
            return real_run(jit, *args, grid=grid, warmup=warmup, **kwargs)

        if tuning.in_trial:
            return execute()
        call = bind(jit, (1,) if warmup else grid, args, kwargs)
        call = replace(call, config=tuning.config, heuristics=tuning.heuristics)
        compiled = None
        if tuning.collected is not None:
            tuning.collected.append(call)
        elif not warmup:
            compiled = launch(call, execute)
        elif observer.job.setup.device:
            compiled = execute()
        compiled = compiled or _Uncompiled(jit.fn.__name__, relaunch)
        # Without its tensors, which must not outlive the driver's own use of them.
        constants = {p.name: call.arguments[p.name] for p in jit.params if p.is_constexpr}
        with contextlib.suppress(AttributeError):
            setattr(compiled, _FIRST_CALL, replace(call, arguments=constants, grid_function=None))
        return compiled

    def relaunch(
        compiled: Any, grid: Any, args: tuple[Any, ...], execute: Callable[[], Any]
    ) -> Any:
        first: Call | None = getattr(compiled, _FIRST_CALL, None)
        if first is None or tuning.in_trial:
            return execute()
        names = first.jit.arg_names
        # Triton 3.2 leaves constexprs out of such a call, and later versions pass them.
        passed = (
            names if len(args) == len(names) else [n for n in names if n not in first.arguments]
        )
        given = first.arguments | dict(zip(passed, args, strict=True))
        arguments = {name: given[name] for name in names}
        call = replace(first, grid=resolve_grid(grid, arguments), arguments=arguments)
        return launch(call, execute)

    def runner(compiled: Any, grid: Any) -> Callable[..., Any]:
        real = real_runner(compiled, grid)
        return lambda *args, **kwargs: relaunch(compiled, grid, args, lambda: real(*args, **kwargs))

    JITFunction.run, CompiledKernel.__getitem__ = run, runner


def launch_renamed(call: Call, symbol: str) -> None:
    """Makes a launch under another name, which msprof's prefix match cannot confuse."""
    from triton.runtime import JITFunction

    kept = ("do_not_specialize", "do_not_specialize_on_alignment", "debug", "bishengir_option")
    options = {name: getattr(call.jit, name) for name in kept if getattr(call.jit, name, None)}
    twin = JITFunction(call.jit.fn, repr=lambda _: symbol, **options)
    twin.hash = call.jit.cache_key + symbol  # The name is no part of Triton's own cache key.
    JITFunction.run.__wrapped__(
        twin, grid=call.grid, warmup=False, **call.arguments, **call.options
    )


@dataclass
class _Uncompiled:
    """What a launch returns on the stand-in, in place of a compiled kernel."""

    name: str
    relaunch: Callable[..., Any]
    n_regs = 1
    n_spills = 0
    function = packed_metadata = launch_enter_hook = launch_exit_hook = None
    metadata = types.SimpleNamespace(shared=1, num_warps=4, num_stages=1)

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        return lambda *args, stream=None: self.relaunch(self, grid, args, lambda: None)

    def run(self, *args: Any) -> None:
        # The grid, then the stream, the function, two kinds of metadata and two hooks.
        self[args[:3]](*args[9:])

    def _init_handles(self) -> None:
        pass

    def launch_metadata(self, *args: Any) -> None:
        pass
