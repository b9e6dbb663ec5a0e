"""The pytest plugin. Until `--triton-sim` is given, this is all of it that loads.

Read `startup` first, which joins the other parts. `scope` works out what a run is about, `running`
makes an item of each kernel, `measuring` gives an item its row, and `reporting` ends the run.
"""

from __future__ import annotations

from collections.abc import Generator, Mapping
from typing import Any

import pytest

from pytest_triton_sim.discovery import marker
from pytest_triton_sim.plugin import hookspecs, options


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)


def pytest_addoption(parser: pytest.Parser) -> None:
    options.add(parser)


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None]:
    if not early_config.known_args_namespace.triton_sim:
        return (yield)
    from pytest_triton_sim.plugin import forwarding, startup

    startup.before_conftests(early_config, parser)
    yield
    forwarding.take_project_options(early_config, parser, args)
    return None


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{marker.SIGNATURE}: this test drives these kernels")
    if config.option.triton_sim and not (config.option.help or config.option.markers):
        from pytest_triton_sim.plugin import startup

        startup.configure(config)


@pytest.hookimpl(trylast=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """Parametrize a test from its markers' shapes, for arguments that nothing else supplies."""
    marks = reversed(list(metafunc.definition.iter_markers(marker.NAME)))
    shapes = [m.kwargs["shape"] for m in marks if isinstance(m.kwargs.get("shape"), Mapping)]
    # A shape that lacks an argument takes it from the first shape that has it.
    defaults: dict[str, Any] = {}
    for shape in shapes:
        for name in shape:
            if name in metafunc.fixturenames and not metafunc._arg2fixturedefs.get(name):
                defaults.setdefault(name, shape[name])
    if defaults:
        rows = [tuple(shape.get(name, defaults[name]) for name in defaults) for shape in shapes]
        distinct = {repr(row): row for row in rows}  # A value may be unhashable.
        metafunc.parametrize(list(defaults), list(distinct.values()))
