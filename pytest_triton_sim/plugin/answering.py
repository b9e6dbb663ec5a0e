"""Decides when a session may use the results that `answers.py` keeps of an earlier one."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import pytest

from pytest_triton_sim.backends import Backends
from pytest_triton_sim.model import Kernel
from pytest_triton_sim.plugin import answers
from pytest_triton_sim.plugin.item_result import BackendInfo, ItemResult
from pytest_triton_sim.plugin.project_options import SplitArguments
from pytest_triton_sim.plugin.scope import Scope
from pytest_triton_sim.plugin.settings import Settings
from pytest_triton_sim.recording import inputs
from pytest_triton_sim.system import codec
from pytest_triton_sim.workspace.folders import Workspace


class EarlierRun:
    """The last run of the same command, if its results still hold."""

    def __init__(
        self, workspace: Workspace, key: str | None, fingerprint: Callable[[str], str] | None
    ) -> None:
        """Without a `fingerprint` they are taken to hold, as the controller has checked that."""
        self._workspace, self._key = workspace, key
        found = answers.load(workspace, key) if key else None
        self._answers = found if found and (not fingerprint or found.holds(fingerprint)) else None

    @property
    def key(self) -> str | None:
        """The key by which a worker finds the results, if there are any."""
        return self._key if self._answers else None

    @property
    def needs_workers(self) -> bool:
        """Whether enough is left to do for xdist's workers to be worth their start."""
        return self._answers is None or self._answers.head.unanswered > 1

    def result(self, kernel: Kernel, situation: str | None, scope: Scope) -> str | None:
        """A kernel's result as JSON, if there is one."""
        if self._answers is None or situation != self._answers.head.situation:
            return None
        return self._answers.of(kernel.id, scope.project.root)

    def replace_with(self, results: Mapping[str, ItemResult], scope: Scope) -> None:
        """Keeps this run's results, unless some of them are the earlier run's."""
        if self._key and results and all(each.basis for each in results.values()):
            answers.save(self._workspace, self._key, results, scope.project.take_inputs())


def key_of(config: pytest.Config, settings: Settings, arguments: SplitArguments) -> str:
    """A hash of all that a command asks for. It is known before any worker starts."""
    asked = replace(settings, reports=(), fail_under=None)  # These do not reach the items.
    chosen = config.args, config.option.keyword, config.option.markexpr, config.option.deselect
    places = config.rootpath, config.invocation_params.dir, config.getini("pythonpath")
    baseline = settings.baseline and hashlib.sha256(settings.baseline.read_bytes()).hexdigest()
    return _hash(asked, chosen, places, arguments, baseline, inputs.host())


def situation_of(
    config: pytest.Config,
    settings: Settings,
    scope: Scope,
    selected: Sequence[Kernel],
    backends: Backends,
) -> str | None:
    """A hash of what a command has turned out to be about, or None if no result can be kept.

    That needs all that it rests on to be known, which it is not for a device, the tuner or a hook.
    """
    is_followed = settings.use_cache and settings.has_sandbox and not backends.device_soc
    has_hook = bool(config.hook.pytest_triton_sim_findings.get_hookimpls())
    if not is_followed or backends.main.evidence != "estimate" or settings.tune or has_hook:
        return None
    return _hash(scope.summary, sorted(kernel.id for kernel in selected), BackendInfo.of(backends))


def _hash(*parts: object) -> str:
    return hashlib.sha256(codec.dumps(parts, sort_keys=True).encode()).hexdigest()
