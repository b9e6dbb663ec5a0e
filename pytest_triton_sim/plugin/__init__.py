"""The pytest plugin. Until `--triton-sim` is given, this is all of it that loads.

Read `startup`, which joins the rest, then `scope`, `running`, `measuring` and `reporting`.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pytest

from pytest_triton_sim.discovery import marker
from pytest_triton_sim.plugin import hookspecs, options


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)


def pytest_addoption(parser: pytest.Parser) -> None:
    options.add(parser)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, parser: pytest.Parser) -> None:
    if early_config.known_args_namespace.triton_sim:
        from pytest_triton_sim.plugin import startup

        startup.before_conftests(early_config, parser)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{marker.SIGNATURE}: this test drives these kernels")
    if config.option.triton_sim and not (config.option.help or config.option.markers):
        from pytest_triton_sim.plugin import startup

        startup.configure(config)


@pytest.hookimpl(trylast=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """Parametrizes a test from its markers' shapes, for arguments that nothing else supplies."""
    marks = reversed(list(metafunc.definition.iter_markers(marker.NAME)))
    shapes = [shape for mark in marks if isinstance(shape := mark.kwargs.get("shape"), Mapping)]
    first: dict[str, Any] = {}
    for shape in shapes:
        for name in shape:
            if name in metafunc.fixturenames and not metafunc._arg2fixturedefs.get(name):
                first.setdefault(name, shape[name])
    rows = [tuple(shape.get(name, first[name]) for name in first) for shape in shapes]
    if first:
        metafunc.parametrize(list(first), list({repr(row): row for row in rows}.values()))
