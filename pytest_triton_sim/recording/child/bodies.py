"""Notes which jit functions' bodies the host may depend on. See `recording/carry_over.py`.

It depends on a body that it reads, that it runs as Python, or that the stand-in interprets.
"""

from __future__ import annotations

import ast
import builtins
import functools
import threading
import types
from pathlib import Path
from typing import Any

from pytest_triton_sim.launch.describe import Call, is_integral
from pytest_triton_sim.launch.effects import effects
from pytest_triton_sim.launch.functions import Bundle, scope
from pytest_triton_sim.recording import body_uses, edits
from pytest_triton_sim.recording.body_uses import BodyUses, LaunchedKernel
from pytest_triton_sim.standin import callers

_HOOK = "__triton_sim_ran__"
#: The attributes of a `JITFunction` that give its text. Its hash and its tree come from them.
_WITH_SOURCE = frozenset({"src", "_src", "raw_src", "__dict__"})
#: The packages that look at a function's code only for its file, its line and its parameters.
_BLIND_TO_CODE = (callers.PLUGIN, "triton", "_pytest")

_opened: set[tuple[str, int]] = set()
#: Each launched kernel, with the parameters that were given more than a plain value.
_launched: dict[Any, set[str]] = {}
#: Each jit function that was part of a launch.
_in_launches: set[Any] = set()
_defining = threading.local()


def install() -> None:
    setattr(builtins, _HOOK, lambda: _note_code(callers.direct().f_code))


def watch_triton(jit_class: Any) -> None:
    real_init = jit_class.__init__

    @functools.wraps(real_init)
    def init(jit: Any, *args: Any, **kwargs: Any) -> None:
        outer, _defining.now = is_defining(), True
        try:
            real_init(jit, *args, **kwargs)
        finally:
            _defining.now = outer

    def get(jit: Any, name: str) -> Any:
        # Later Tritons have `src` as a property, whose own look at `_src` is nothing new.
        if name in _WITH_SOURCE and not is_defining():
            asker = callers.direct()
            package, function = callers.package_of(asker.f_globals), asker.f_code.co_name
            if package != callers.PLUGIN and (package, function) != ("triton", "src"):
                _note_opened(object.__getattribute__(jit, "__dict__").get("fn"))
        return object.__getattribute__(jit, name)

    jit_class.__init__, jit_class.__getattribute__ = init, get


def is_defining() -> bool:
    """Whether Triton is making a jit function, for which it reads the source only to keep it."""
    return getattr(_defining, "now", False)


def mark(tree: ast.Module) -> ast.Module:
    """Makes each of a module's jit functions say so, if it is run as Python."""
    for function in edits.jit_definitions(tree):
        (call,) = ast.parse(f"{_HOOK}()").body
        for node in ast.walk(call):
            ast.copy_location(node, function.body[0])
        function.body.insert(edits.body_start(function), call)
    return tree


def note_code_read(function: Any, asker: callers.Globals) -> None:
    """Notes that a module has taken a function's code object, which holds its constants."""
    if callers.package_of(asker) not in _BLIND_TO_CODE and not callers.is_python(asker):
        _note_opened(function)


def note_launch(call: Call, is_verifying: bool) -> None:
    others = {
        name: value
        for name, value in call.arguments.items()
        if type(value) not in (int, float, bool, str, type(None))
    }
    _launched.setdefault(call.jit, set()).update(others)
    functions = [*_called_by(call.jit)]
    for name in others.keys() - call.tensors.keys():
        bundle = Bundle(call.jit)
        bundle.pack(others[name], name)
        functions += (each for passed in bundle.jit_functions[1:] for each in _called_by(passed))
    _in_launches.update(functions)
    written = (x for name, x in call.tensors.items() if name in effects(call.jit).writes)
    if is_verifying or any(map(is_integral, written)):
        for jit in functions:
            _note_opened(jit.fn)


def save(folder: Path) -> None:
    names: dict[str, set[str]] = {}
    for jit in _in_launches:
        names.setdefault(callers.real_path(jit.fn.__code__.co_filename), set()).update(
            scope(jit.fn)
        )
    uses = BodyUses(
        sorted((callers.real_path(file), line) for file, line in _opened),
        [LaunchedKernel(Bundle(jit).functions(), tuple(x)) for jit, x in _launched.items()],
        {file: sorted(each) for file, each in names.items()},
    )
    body_uses.append(folder, uses)


@functools.cache
def _called_by(jit: Any) -> list[Any]:
    """A jit function, and all that it calls."""
    bundle = Bundle(jit)
    bundle.functions()
    return bundle.jit_functions


def _note_opened(function: Any) -> None:
    if isinstance(function, types.FunctionType):
        _note_code(function.__code__)


def _note_code(code: types.CodeType) -> None:
    if _HOOK in code.co_names:
        _opened.add((code.co_filename, code.co_firstlineno))
