"""The arguments of the child pytest that runs drivers.

It gets what decides how tests are imported and set up, and the options that conftests added. It
gets nothing that selects, distributes, stops or reports, such as `-k`, `-n`, `-x` or `--cov`.
"""

from __future__ import annotations

import argparse
import os
import shlex
from collections.abc import Iterator
from pathlib import Path

import pytest

_FORWARDED = frozenset(
    {"-p", "-o", "--override-ini", "--import-mode", "--confcutdir", "--noconftest"}
    | {"--asyncio-mode", "--disable-plugin-autoload"}
)
_BEFORE_CONFTESTS = pytest.StashKey[frozenset[str]]()


def note_options_before_conftests(config: pytest.Config, parser: pytest.Parser) -> None:
    config.stash[_BEFORE_CONFTESTS] = frozenset(_actions(parser))


def child_arguments(config: pytest.Config) -> list[str]:
    words = [
        *config.getini("addopts"),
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
        *conftests,
    ]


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
