"""The arguments of the child pytest that runs drivers.

It gets what decides how tests are imported and set up, the options that conftests added, and what
switches tests off. It gets nothing that distributes, stops or reports, such as `-n` or `--cov`.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import shlex
from collections.abc import Iterator
from pathlib import Path

import pytest
from _pytest.mark.expression import Expression

_FORWARDED = frozenset(
    {"-p", "-o", "--override-ini", "--import-mode", "--confcutdir", "--noconftest"}
    | {"--asyncio-mode", "--disable-plugin-autoload", "--deselect"}
)
_BEFORE_CONFTESTS = pytest.StashKey[frozenset[str]]()


def note_options_before_conftests(config: pytest.Config, parser: pytest.Parser) -> None:
    config.stash[_BEFORE_CONFTESTS] = frozenset(_actions(parser))


def child_arguments(config: pytest.Config) -> list[str]:
    project = list(config.getini("addopts"))
    words = [
        *project,
        *shlex.split(os.environ.get("PYTEST_ADDOPTS", "")),
        *map(str, config.invocation_params.args),
    ]
    actions = _actions(config._parser)
    wanted = _FORWARDED | (actions.keys() - config.stash.get(_BEFORE_CONFTESTS, actions.keys()))
    # As arguments, the conftests that added those options are loaded in time to add them again.
    conftests = sorted(
        file
        for plugin in config.pluginmanager.get_plugins()
        if Path(file := str(getattr(plugin, "__file__", ""))).name == "conftest.py"
    )
    return [
        f"--rootdir={config.rootpath}",
        *(["-c", str(config.inipath)] if config.inipath else []),
        *(word for name, group in _options(words, actions) if name in wanted for word in group),
        *_test_selection(list(_options(project, actions)), config.option.markexpr),
        *conftests,
    ]


def _test_selection(project: list[tuple[str, list[str]]], markexpr: str) -> Iterator[str]:
    """The project's own `-k` and `-m`, and a `-m` of this run that only leaves marked tests out.

    Any other `-k` or `-m` of this run is about kernels.
    """
    values = {name: group[1] if group[1:] else group[0][2:].lstrip("=") for name, group in project}
    if keywords := values.get("-k"):
        yield f"-k={keywords}"
    markers = [values.get("-m")]
    with contextlib.suppress(Exception):  # pytest reports a wrong expression itself.
        if Expression.compile(markexpr).evaluate(lambda name, /, **arguments: False):
            markers.append(markexpr)
    if both := " and ".join(f"({each})" for each in markers if each and each.strip()):
        yield f"-m={both}"


def _options(
    words: list[str], actions: dict[str, argparse.Action]
) -> Iterator[tuple[str, list[str]]]:
    for index, word in enumerate(words):
        name = word.partition("=")[0] if word.startswith("--") else word[:2]
        if (action := actions.get(name)) is None:
            continue
        group = [word]
        if word == name and action.nargs != 0:
            most = len(words) if action.nargs in ("*", "+") else 1
            most = action.nargs if isinstance(action.nargs, int) else most
            for value in words[index + 1 : index + 1 + most]:
                if value.partition("=")[0] in actions:
                    break
                group.append(value)
        yield name, group


def _actions(parser: pytest.Parser) -> dict[str, argparse.Action]:
    # pytest has no public list of options. Before 9.0 it built its argparse parser on demand.
    optparser = getattr(parser, "optparser", None) or parser._getparser()  # type: ignore[attr-defined]
    return dict(optparser._option_string_actions)
