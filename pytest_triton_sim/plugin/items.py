"""Operator modules and kernels as pytest nodes."""

from __future__ import annotations

import types
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from pytest_triton_sim.discovery import marker
from pytest_triton_sim.model import Kernel

RunItem = Callable[["KernelItem"], None]


class OperatorModule(pytest.File):
    """A file that holds kernels. It is never imported in this process."""

    def __init__(self, *, kernels: Sequence[Kernel], run: RunItem, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._kernels = kernels
        self._run = run

    def collect(self) -> Iterator[KernelItem]:
        for kernel in self._kernels:
            name = kernel.id.removeprefix(f"{kernel.file}::")
            yield KernelItem.from_parent(self, name=name, kernel=kernel, run=self._run)


class KernelItem(pytest.Item):
    """One kernel. Running the item measures and judges it."""

    def __init__(self, *, kernel: Kernel, run: RunItem, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.kernel = kernel
        self._run = run
        self.add_marker(marker.NAME)
        # Conftests and plugins expect every item to have what a test function has.
        self.originalname = kernel.name
        self.function = self.obj = types.FunctionType(_no_test.__code__, {}, kernel.name)
        self.module = types.ModuleType(self.path.stem)
        self.module.__file__ = str(self.path)
        self.cls = self.instance = None
        self.fixturenames: list[str] = []
        self._initrequest()

    def _initrequest(self) -> None:
        """Pose as a test function's request. Plugins that rerun an item call this by name."""
        self.funcargs: dict[str, object] = {}
        shared = (
            "config",
            "session",
            "path",
            "keywords",
            "function",
            "module",
            "cls",
            "fixturenames",
        )
        self._request = types.SimpleNamespace(
            node=self, **{name: getattr(self, name) for name in shared}
        )

    def runtest(self) -> None:
        self._run(self)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, pytest.xfail.Exception):  # Its traceback is slow, and ours.
            return str(excinfo.value)
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.kernel.line - 1, self.name


def _no_test() -> None:
    pass
