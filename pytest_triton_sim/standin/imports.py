"""Import hooks: act once a module is imported, and provide modules that are not installed."""

from __future__ import annotations

import importlib.abc
import importlib.machinery
import importlib.util
import os
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pytest_triton_sim.standin import lacks

Action = Callable[[Any], None]
#: Packages of CANN that operators ask about the chip, and that the stand-in does not play.
_OF_CANN = ("acl", "te")
_TORCH_NPU_OPERATORS = ("torch.ops.npu.", "torch.ops.atb.")
#: The project's native libraries and modules that were asked for, and are not loaded.
absent_libraries: list[str] = []
#: The modules that `--triton-sim-stub` names.
stubs: list[str] = []


class MissingOperator(Exception):
    """Native code was called, which the stand-in does not have."""

    @classmethod
    def of(cls, name: str) -> MissingOperator:
        return cls(f"{name} is native code, which the CPU stand-in lacks")


class StubError(Exception):
    """Something was used of a module that the user has asked to be faked."""


class UnregisteredOperator(AttributeError):
    """torch's own error for an operator that it does not know, with the operator's full name."""

    def __init__(self, message: str, operator: str = "") -> None:
        super().__init__(message)
        self.operator = operator
        is_of_torch_npu = operator.startswith(_TORCH_NPU_OPERATORS)
        #: Whether native code that the stand-in goes without could have registered it.
        self.may_be_native = is_of_torch_npu or bool(absent_libraries)


def when_imported(name: str, action: Action) -> None:
    """Calls `action` with a module as soon as that is imported, or now if it is already."""
    if name in sys.modules:
        action(sys.modules[name])
    else:
        _HOOK.waiting.setdefault(name, []).append(action)
        _HOOK.activate()


def provide(name: str, fill: Action = lambda module: None) -> None:
    """Serves a package in which any name imports, and fails by name if it is called."""
    _HOOK.provided[name] = fill
    _HOOK.activate()


class Placeholder(types.ModuleType):
    """A module in which every name exists. Calling one raises an error that names it."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(f"the CPU stand-in fakes {self.__name__}, which has no {name}")
        return Placeholder(f"{self.__name__}.{name}")

    def __or__(self, other: object) -> Placeholder:
        # An annotation such as `Handle | None` is harmless. Flags must not be made up.
        return self if other is None or isinstance(other, type) else NotImplemented

    __ror__ = __or__

    def __mro_entries__(self, bases: object) -> Any:
        return self()  # To derive a class from it fails as a call does.

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        lacks.note(self.__name__)
        for stub in stubs:
            if f"{self.__name__}.".startswith(f"{stub}."):
                raise StubError(
                    f"{self.__name__} was used, but {stub} is only a stub; install it, or "
                    "launch before that"
                )
        raise MissingOperator.of(self.__name__)


class _ImportHook(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self) -> None:
        self.waiting: dict[str, list[Action]] = {}
        self.provided: dict[str, Action] = {}

    def activate(self) -> None:
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def find_spec(
        self, name: str, path: Any, target: Any = None
    ) -> importlib.machinery.ModuleSpec | None:
        if self._fill_for(name):
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        if name in _OF_CANN and importlib.machinery.PathFinder.find_spec(name) is None:
            lacks.note(name)
        if name not in self.waiting:
            return None
        actions = self.waiting.pop(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.waiting[name] = actions  # This may be only a look, with the import yet to come.
        if spec is not None and spec.loader is not None:
            spec.loader.exec_module = self._then_act(spec.loader.exec_module)  # type: ignore[assignment,method-assign]
        return spec

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> types.ModuleType:
        parent, _, leaf = spec.name.rpartition(".")
        known = vars(sys.modules[parent]).get(leaf) if parent else None
        return known if isinstance(known, types.ModuleType) else Placeholder(spec.name)

    def exec_module(self, module: types.ModuleType) -> None:
        # Builders of extensions ask where torch_npu is. Nothing can be read or written here.
        module.__file__ = str(Path(os.devnull, module.__name__, "__init__.py"))
        if fill := self._fill_for(module.__name__):
            fill(module)

    def _fill_for(self, name: str) -> Action | None:
        for package, fill in self.provided.items():
            if f"{name}.".startswith(f"{package}."):
                return fill
        return None

    def _then_act(self, execute: Action) -> Action:
        def exec_module(module: types.ModuleType) -> None:
            execute(module)
            for action in self.waiting.pop(module.__name__, ()):
                action(module)

        return exec_module


_HOOK = _ImportHook()
