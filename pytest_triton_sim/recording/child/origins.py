"""Traces a kernel that is generated while a driver runs to the project's code that it stands for.

That is the jit function that it was made from, or else the template that spells it out. Its own
file is temporary, so it is moved to a name that depends only on its text.
"""

from __future__ import annotations

import functools
import hashlib
import inspect
import linecache
import os
import sys
import types
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_triton_sim.discovery import sources, templates
from pytest_triton_sim.launch.functions import Bundle, place, unwrap_jit
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.recording.job import DriverSetup
from pytest_triton_sim.recording.steps import place_key
from pytest_triton_sim.sandbox import client as sandbox
from pytest_triton_sim.sandbox.ownership import is_installed, is_within
from pytest_triton_sim.standin import callers

#: A template that is not running counts only if it accounts for this share of a function's text.
_LEAST_OVERLAP = 0.5
#: One in a running file counts for this much more. A back end's is often a near copy of another.
_RUNNING_WEIGHT = 1.1


@dataclass(frozen=True)
class _Origin:
    """What was known of a generated function when it was defined."""

    #: The places of the project's jit functions that the generating code had in hand.
    held: tuple[str, ...]
    #: The place of the template that wrote it.
    template: str | None


_origins: weakref.WeakKeyDictionary[types.FunctionType, _Origin] = weakref.WeakKeyDictionary()
#: The place of the template that wrote each moved function, by the function's new file.
_writers: dict[str, str] = {}


def install(setup: DriverSetup) -> None:
    from triton.runtime import JITFunction

    real_init = JITFunction.__init__

    @functools.wraps(real_init)
    def init(jit: Any, fn: Any, *args: Any, **kwargs: Any) -> None:
        if isinstance(fn, types.FunctionType) and fn not in _origins:
            _note_if_generated(fn, setup)
        real_init(jit, fn, *args, **kwargs)

    JITFunction.__init__ = init


def place_of(jit: Any) -> str:
    """The place of the kernel whose row a jit function's launches belong to."""
    if origin := _origins.get(jit.fn):
        called = _places_in(jit)
        return next((p for p in origin.held if p in called), origin.template or called[0])
    return place_key(*place(jit.fn))


def is_generated(jit: Any) -> bool:
    return jit.fn in _origins and place_of(jit) != _places_in(jit)[0]


def parts_of(launch: Launch) -> tuple[str, ...]:
    """The places of the jit functions that a kernel calls, and of the templates that wrote any."""
    called = [place_key(each.file, each.line) for each in launch.functions[1:]]
    return *called, *(_writers[each.file] for each in launch.functions if each.file in _writers)


@functools.cache
def _places_in(jit: Any) -> list[str]:
    """The place of a jit function, and then those of the functions that it calls."""
    return [place_key(each.file, each.line) for each in Bundle(jit).functions()]


def _note_if_generated(function: types.FunctionType, setup: DriverSetup) -> None:
    file = function.__code__.co_filename
    is_source = _is_source(file, setup)
    module = sys.modules.get(function.__module__)
    # An earlier run may have left the file in the project. It is not imported by name then.
    if is_installed(file) or (is_source and getattr(module, "__file__", None) == file):
        return
    frames = [each for each in callers.stack() if _is_source(each.f_code.co_filename, setup)]
    held = [jit for frame in frames for jit in _jit_functions_in(frame)]
    held = [jit for jit in held if _is_source(jit.fn.__code__.co_filename, setup)]
    places = tuple(place_key(*place(jit.fn)) for jit in held)
    if is_source:
        if places:
            _origins[function] = _Origin(places, None)
        return
    text = inspect.getsource(function)
    if original := next((jit for jit in held if _is_copy(function, text, jit)), None):
        function.__code__ = original.fn.__code__
        return
    template = _find_template(text, {frame.f_code.co_filename for frame in frames}, setup)
    if held or template:
        _origins[function] = _Origin(places, template)
        _move(function, text, setup.root)
    if template:
        _writers[function.__code__.co_filename] = template


def _is_source(file: str, setup: DriverSetup) -> bool:
    """Whether a file is among those of the project in which kernels are looked for."""
    return _is_source_in(file, setup.project_folders, setup.scratch)


@functools.cache
def _is_source_in(file: str, folders: tuple[str, ...], scratch: str) -> bool:
    if is_installed(file) or is_within(file, scratch):
        return False
    paths = (os.path.abspath(file), os.path.realpath(file))  # noqa: PTH100
    below = [path.removeprefix(top) for path in paths for top in folders if is_within(path, top)]
    # Hidden folders are caches. And what a driver writes is not in the real folder.
    is_visible = any("/." not in path for path in below)
    return is_visible and Path(sandbox.real(paths[0])).is_file()


def _jit_functions_in(frame: types.FrameType) -> Iterator[Any]:
    """The jit functions in a running function's variables, or in the attributes of those."""
    if frame.f_locals is frame.f_globals:
        return
    for value in list(frame.f_locals.values()):
        members = () if isinstance(value, types.ModuleType) else _attributes(value)
        yield from filter(None, map(unwrap_jit, (value, *members)))


def _attributes(value: object) -> list[object]:
    try:
        return list(object.__getattribute__(value, "__dict__").values())
    except AttributeError:
        return []


def _is_copy(function: types.FunctionType, text: str, jit: Any) -> bool:
    is_alike = text.strip().endswith(jit.src.strip())
    return is_alike and function.__code__.co_freevars == jit.fn.__code__.co_freevars


def _find_template(text: str, running: set[str], setup: DriverSetup) -> str | None:
    """The place of the template that has most of a text, among the files that are loaded."""
    loaded = (getattr(module, "__dict__", {}).get("__file__") for module in [*sys.modules.values()])
    files = {file for file in loaded if isinstance(file, str) and _is_source(file, setup)}
    least = _LEAST_OVERLAP * len("".join(map(str.strip, text.splitlines())))
    found = []
    for file in files | running:
        for each in _templates_in(file):
            overlap, where = each.overlap(text), place_key(os.path.realpath(file), each.line)
            if file in running:
                found.append((overlap * _RUNNING_WEIGHT, -len(each.pieces), where))
            elif overlap > least:
                found.append((overlap, -len(each.pieces), where))
    return max(found)[-1] if found else None


@functools.cache
def _templates_in(file: str) -> tuple[templates.Template, ...]:
    source = sources.load(Path(file))
    if templates.DECORATOR not in source.data or source.problem:
        return ()
    return tuple(templates.find_templates(sources.parse(source)))


def _move(function: types.FunctionType, text: str, root: str) -> None:
    """Puts a function at the top of a file of its own, which exists only in `linecache`."""
    digest = hashlib.sha256(text.encode()).hexdigest()[:6]
    file = f"{root}/<{function.__name__}.{digest}>"
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    function.__code__ = function.__code__.replace(co_filename=file, co_firstlineno=1)
