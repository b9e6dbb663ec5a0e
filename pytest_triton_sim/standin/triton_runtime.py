"""Gives any Triton what host code imports from triton-ascend's runtime.

Nothing is timed or compiled on the stand-in, so each needs only to let a launch through.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from pytest_triton_sim.launch.compat import add_module, is_absent

#: Keywords of `triton.autotune` that steer only how triton-ascend times its configs or makes them.
_AUTOTUNE_KEYWORDS = ("hints", "auto_profile_dir", "auto_prof_dir")


def install(triton: Any, do_bench: Callable[..., Any], is_950: bool) -> None:
    if "hints" not in inspect.signature(triton.autotune).parameters:
        _accept_options(triton)
    _accept_unknown_keys(triton.runtime.Autotuner)
    triton.autotune = triton.runtime.autotune = _without_unknown_keywords(triton.autotune)
    # Later Tritons hash a kernel by looking up all that it names, which may be Ascend's alone.
    triton.JITFunction.__hash__ = object.__hash__
    modules: dict[str, dict[str, Any]] = {
        "triton.backends.ascend.runtime": {},
        "triton.backends.ascend.testing": {"do_bench_npu": do_bench},
        "triton.experimental": {"__path__": []},  # Libraries put stubs of their own below it.
        "triton.runtime.libentry": {
            "libentry": lambda: lambda kernel: kernel,
            "libtuner": triton.autotune,
        },
        "triton.tools.get_ascend_devices": {"is_compile_on_910_95": is_950},
    }
    for name, members in modules.items():
        if is_absent(name):
            add_module(name, **members)


def _accept_options(triton: Any) -> None:
    """Lets a `Config` hold the compiler's options, such as `multibuffer`."""
    real_init, real_all = triton.Config.__init__, triton.Config.all_kwargs
    known = inspect.signature(real_init).parameters
    if any(each.kind is each.VAR_KEYWORD for each in known.values()):
        return

    def init(config: Any, *args: Any, **kwargs: Any) -> None:
        config.options = {name: kwargs.pop(name) for name in [*kwargs] if name not in known}
        vars(config).update(config.options)
        real_init(config, *args, **kwargs)

    triton.Config.__init__ = init
    triton.Config.all_kwargs = lambda config: real_all(config) | getattr(config, "options", {})


def _accept_unknown_keys(autotuner: Any) -> None:
    """Drops names in an autotuner's `key` that are no arguments. Later Tritons refuse them."""
    real_init = autotuner.__init__

    @functools.wraps(real_init)
    def init(self: Any, /, *args: Any, **kwargs: Any) -> None:
        call = inspect.signature(real_init).bind(self, *args, **kwargs)
        key, known = call.arguments["key"], call.arguments["arg_names"]
        call.arguments["key"] = [name for name in key if name in known]
        real_init(*call.args, **call.kwargs)
        self.keys = key

    autotuner.__init__ = init


def _without_unknown_keywords(real: Callable[..., Any]) -> Callable[..., Any]:
    unknown = set(_AUTOTUNE_KEYWORDS) - inspect.signature(real).parameters.keys()

    @functools.wraps(real)
    def autotune(*args: Any, **kwargs: Any) -> Any:
        return real(*args, **{name: it for name, it in kwargs.items() if name not in unknown})

    return autotune
