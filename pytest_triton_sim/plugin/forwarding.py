"""Chooses the arguments for the child pytest that runs drivers.

It gets what decides how tests are imported and set up, the options that conftests added, and what
switches tests off. It gets nothing that distributes, stops or reports, such as `-n` or `--cov`.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

import pytest
from _pytest.mark.expression import Expression

from pytest_triton_sim.plugin import project_options
from pytest_triton_sim.plugin.project_options import SplitArguments

_FORWARDED = frozenset(
    {"-p", "-o", "--override-ini", "--import-mode", "--confcutdir", "--noconftest"}
    | {"--asyncio-mode", "--disable-plugin-autoload", "--deselect"}
)
_BEFORE_CONFTESTS = pytest.StashKey[frozenset[str]]()
_BY_CONFTEST = pytest.StashKey[dict[str, tuple[str, ...]]]()


def note_options_before_conftests(config: pytest.Config, parser: pytest.Parser) -> None:
    """Remember which options exist so far. Any that comes later was added by a conftest."""
    config.stash[_BEFORE_CONFTESTS] = frozenset(_actions(parser))


def take_project_options(config: pytest.Config, parser: pytest.Parser, words: list[str]) -> None:
    """Take out of pytest's `words` the options that only conftests further down define."""
    parted = project_options.split(words, _actions(parser), _project_folder(config))
    words[:], config.stash[_BY_CONFTEST] = parted.common, parted.by_conftest


def driver_arguments(config: pytest.Config, added: Sequence[str]) -> SplitArguments:
    """All arguments for the child pytest, with those that the user has `added` for it."""
    parted = project_options.split(added, _actions(config._parser), _project_folder(config))
    by_conftest = dict(config.stash.get(_BY_CONFTEST, {}))
    for conftest, words in parted.by_conftest.items():
        by_conftest[conftest] = (*by_conftest.get(conftest, ()), *words)
    return SplitArguments([*_forwarded_arguments(config), *parted.common], by_conftest)


def _project_folder(config: pytest.Config) -> Path:
    """The rootdir, or the current folder if that is above it."""
    here = config.invocation_params.dir
    return here if config.rootpath.is_relative_to(here) else config.rootpath


def _forwarded_arguments(config: pytest.Config) -> list[str]:
    addopts = list(config.getini("addopts"))
    words = [
        *addopts,
        *shlex.split(os.environ.get("PYTEST_ADDOPTS", "")),
        *map(str, config.invocation_params.args),
    ]
    actions = _actions(config._parser)
    from_conftests = actions.keys() - config.stash.get(_BEFORE_CONFTESTS, actions.keys())

    # As arguments, the conftests are loaded in time to add their options again. They come first,
    # where no option can take one for its value.
    arguments = [*_loaded_conftests(config), f"--rootdir={config.rootpath}"]
    if config.inipath:
        arguments += ["-c", str(config.inipath)]
    for name, option in _split_options(words, actions):
        if name in _FORWARDED or name in from_conftests:
            arguments += option
    arguments += _select_tests(dict(_split_options(addopts, actions)), config.option.markexpr)
    return arguments


def _loaded_conftests(config: pytest.Config) -> list[str]:
    files = (str(getattr(plugin, "__file__", "")) for plugin in config.pluginmanager.get_plugins())
    return sorted(file for file in files if Path(file).name == "conftest.py")


def _select_tests(addopts: dict[str, list[str]], markexpr: str) -> Iterator[str]:
    """Yield the project's own `-k` and `-m`, and this run's `-m` if it only leaves tests out.

    Any other `-k` or `-m` of this run selects kernels.
    """
    keywords = _short_value(addopts.get("-k"))
    if keywords:
        yield f"-k={keywords}"
    expressions = [_short_value(addopts.get("-m"))]
    with contextlib.suppress(Exception):  # pytest reports a wrong expression itself.
        keeps_unmarked_tests = Expression.compile(markexpr).evaluate(lambda name, /, **_: False)
        if keeps_unmarked_tests:
            expressions.append(markexpr)
    both = " and ".join(f"({each})" for each in expressions if each.strip())
    if both:
        yield f"-m={both}"


def _short_value(option: list[str] | None) -> str:
    """The value of a short option, whether it is spelt `-k x`, `-kx` or `-k=x`."""
    if option is None:
        return ""
    return option[1] if len(option) > 1 else option[0][2:].lstrip("=")


def _split_options(
    words: list[str], actions: dict[str, argparse.Action]
) -> Iterator[tuple[str, list[str]]]:
    """Yield the name of each option among the words, and the words that spell it with its value."""
    for index, word in enumerate(words):
        name = word.partition("=")[0] if word.startswith("--") else word[:2]
        if name not in actions:
            continue
        option, nargs = [word], actions[name].nargs
        if word == name:
            most = nargs if isinstance(nargs, int) else 1
            if nargs in ("*", "+"):
                most = len(words)
            for value in words[index + 1 : index + 1 + most]:
                if value.partition("=")[0] in actions:
                    break
                option.append(value)
        yield name, option


def _actions(parser: pytest.Parser) -> dict[str, argparse.Action]:
    # pytest has no public list of options. Before 9.0 it built its argparse parser on demand.
    optparser = getattr(parser, "optparser", None) or parser._getparser()  # type: ignore[attr-defined]
    return dict(optparser._option_string_actions)
