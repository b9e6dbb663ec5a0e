"""Decides when a session may use the results that `answers.py` keeps of an earlier one."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Mapping, Sequence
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
from pytest_triton_sim.recording.inputs import PresentInputs
from pytest_triton_sim.system import codec
from pytest_triton_sim.workspace.folders import Workspace


class EarlierRun:
    """The last run of the same command, if its results still hold."""

    def __init__(
        self, workspace: Workspace, key: str | None, present: PresentInputs, is_checked: bool
    ) -> None:
        """For a worker it `is_checked`, as the controller has looked at the files."""
        self._workspace, self._key, self._present = workspace, key, present
        found = answers.load(workspace, key) if key else None
        holds = found and (is_checked or found.holds(present.fingerprint, of_variables=False))
        self._answers = found if holds else None
        #: Whether enough is left to do for xdist's workers to be worth their start.
        self.needs_workers = not (
            self._answers
            and self._answers.head.unanswered <= 1
            and self._answers.holds(present.fingerprint, of_variables=True)
        )

    @property
    def key(self) -> str | None:
        """The key by which a worker finds the results, if there are any."""
        return self._key if self._answers else None

    def result(self, kernel: Kernel, situation: str | None, scope: Scope) -> str | None:
        """A kernel's result as JSON, if there is one."""
        if self._answers and situation == self._answers.head.situation and self._variables_hold:
            return self._answers.of(kernel.id, scope.project.root)
        return None

    @functools.cached_property
    def _variables_hold(self) -> bool:
        """It is asked once all conftests have loaded."""
        assert self._answers is not None
        self._present.read_environment()
        return self._answers.holds(self._present.fingerprint, of_variables=True)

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
    return codec.digest(asked, chosen, places, arguments, baseline, inputs.host())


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
    ids = sorted(kernel.id for kernel in selected)
    return codec.digest(scope.summary, ids, BackendInfo.of(backends), inputs.host())
