"""Reads and checks the options and ini keys."""

from __future__ import annotations

import argparse
import fnmatch
import math
import os
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast, get_args

import pytest

from pytest_triton_sim import backends
from pytest_triton_sim.backends.protocol import Mode
from pytest_triton_sim.compiler.releases import RELEASES
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.gate import allowances, obligations
from pytest_triton_sim.model import Shapes
from pytest_triton_sim.plugin.options import OPTIONS
from pytest_triton_sim.reports import destinations


@dataclass(frozen=True)
class Settings:
    """The value of every option. `options.py` says what each one means."""

    backend: str
    #: Whether the NPU times what the simulator cannot.
    falls_back: bool
    soc: str | None
    #: The triton-ascend whose defaults to compile with. None means the user's own, or the newest.
    compiler: str | None
    modules: tuple[Path, ...]
    #: Globs for the ids of the kernels to leave out.
    exclude: tuple[str, ...]
    #: None leaves the choice to the back end.
    shapes: Shapes | None
    mode: Mode
    slots: int
    driver_arguments: tuple[str, ...]
    #: In bytes.
    driver_memory: int
    stubs: tuple[str, ...]
    #: In seconds.
    timeout: float
    #: In percent. None asks only that something is measured.
    fail_under: float | None
    fail_on: tuple[str, ...]
    #: Each is a kind of failure to accept, and perhaps a glob for the ids of the kernels.
    allow: tuple[str, ...]
    #: The kind and the path of each report to write.
    reports: tuple[tuple[str, Path], ...]
    baseline: Path | None
    #: In percent.
    max_regression: float
    all_configs: bool
    verify: bool
    tune: bool
    #: Where captures, logs and the cache go.
    folder: Path
    use_cache: bool
    has_sandbox: bool

    def exclusions(self, id: str) -> list[str]:
        """The globs that leave out the kernel with this id."""
        return [glob for glob in self.exclude if id == glob or fnmatch.fnmatchcase(id, glob)]


def read(config: pytest.Config, namespace: argparse.Namespace) -> Settings:
    """Read every setting, or raise `UserError` for a wrong one."""
    given = _Reader(config, namespace)
    baseline, shapes, fail_under = given.value("baseline"), None, None
    if given.value("shapes"):
        shapes = cast(Shapes, given.choice("shapes", *get_args(Shapes)))
    if given.value("fail-under") not in (None, ""):
        fail_under = given.number("fail-under", 0, "from 0 to 100", lambda n: 0 <= n <= 100)
    slots = given.number("slots", 1, "a whole number from 1", lambda n: n >= 1 and n.is_integer())
    allow = tuple(filter(None, given.words("allow")))
    allowances.check("--triton-sim-allow", allow)
    return Settings(
        backend=given.choice("backend", *backends.NAMES),
        falls_back=given.choice("fallback", "none", "board") == "board",
        soc=given.value("soc") or None,
        compiler=given.choice("compiler", *RELEASES) if given.value("compiler") else None,
        modules=tuple(given.path("modules", text) for text in given.words("modules")),
        exclude=tuple(given.words("exclude")),
        shapes=shapes,
        mode="driver" if given.choice("mode", "replay", "driver") == "driver" else "replay",
        slots=int(slots),
        driver_arguments=tuple(given.words("driver-arg")),
        driver_memory=int(given.number("driver-memory", 4, "above 0", lambda n: n > 0) * 1024**3),
        stubs=tuple(given.words("stub")),
        timeout=given.number("timeout", 600, "seconds above 0", lambda n: n > 0),
        fail_under=fail_under,
        fail_on=obligations.kinds(given.value("fail-on")),
        allow=allow,
        reports=tuple(map(given.destination, given.value("report"))),
        baseline=given.path("baseline", baseline) if baseline else None,
        max_regression=given.number("max-regression", 5, "0 or more", lambda n: n >= 0),
        all_configs=given.value("all-configs"),
        verify=given.value("verify"),
        tune=given.value("tune"),
        folder=given.path("dir", given.value("dir") or ".triton-sim"),
        use_cache=not given.value("no-cache"),
        has_sandbox=not given.value("no-sandbox"),
    )


@dataclass(frozen=True)
class _Reader:
    """Reads each setting from its option, else its ini key.

    An option's paths start at the current folder, and a key's at the rootdir.
    """

    config: pytest.Config
    namespace: argparse.Namespace

    def value(self, name: str) -> Any:
        value = self._option(name)
        if value is not None:
            return value
        try:
            return self.config.getini(_BY_NAME[name].key)
        except TypeError as error:  # pytest's own check of a TOML value's type.
            raise UserError(f"{error}; write it as a string") from None

    def words(self, name: str) -> list[str]:
        """A list's values. In an ini file a line may hold several, so quote those with spaces."""
        lines = self.value(name)
        if self._option(name) is not None:
            return list(lines)
        words: list[str] = []
        try:
            for line in lines:
                is_path = (self.config.rootpath / line).exists()
                words += [line] if is_path else shlex.split(line)
        except ValueError as error:
            raise UserError(f"{_BY_NAME[name].key}: {error}") from None
        return words

    def path(self, name: str, text: str | Path) -> Path:
        start = self.config.rootpath
        if self._option(name) is not None:
            start = self.config.invocation_params.dir
        return Path(os.path.normpath(start / os.path.expanduser(text)))  # noqa: PTH111

    def destination(self, text: str) -> tuple[str, Path]:
        try:
            kind, path = destinations.parse(text)
        except UserError as error:
            raise UserError(f"--triton-sim-report: {error}") from None
        return kind, self.path("report", path)

    def choice(self, name: str, *choices: str) -> str:
        """One of the choices. The first is the default."""
        value = self.value(name) or choices[0]
        if value not in choices:
            raise self._wrong(name, f"one of {', '.join(choices)}")
        return str(value)

    def number(
        self, name: str, default: float, wanted: str, is_valid: Callable[[float], bool]
    ) -> float:
        """A finite number. `wanted` says in an error which numbers are valid."""
        text = self.value(name)
        if text in (None, ""):
            return default
        try:
            value = float(str(text).removesuffix("%"))
        except ValueError:
            value = math.nan
        if not (math.isfinite(value) and is_valid(value)):
            raise self._wrong(name, wanted)
        return value

    def _option(self, name: str) -> Any:
        return getattr(self.namespace, _BY_NAME[name].key)

    def _wrong(self, name: str, wanted: str) -> UserError:
        option = _BY_NAME[name]
        where = option.key if self._option(name) is None else option.flag
        return UserError(f"{where} must be {wanted}, not {self.value(name)!r}")


_BY_NAME = {option.name: option for option in OPTIONS}
