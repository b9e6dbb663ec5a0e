"""Pins autotuning. It is the one place that patches Triton's `Autotuner` and its subclasses.

While recording on a device the autotuner runs as usual, and only its trials are hidden. Anywhere
else nothing can be timed, so the autotuner's own `run` is bypassed. That also keeps made-up winners
out of the tuning caches that libraries keep on disk.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from unittest import mock

from pytest_triton_sim.launch.describe import Call
from pytest_triton_sim.launch.functions import unwrap_jit
from pytest_triton_sim.model import Config
from pytest_triton_sim.recording.child.observer import Observer
from pytest_triton_sim.recording.child.origins import place_of
from pytest_triton_sim.recording.job import Job, Mode
from pytest_triton_sim.standin import witness

_TRIAL_METHODS = ("_bench", "_batch_bench", "_profile")


@dataclass(frozen=True)
class _AutotunerCall:
    """One call of an autotuner."""

    autotuner: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class AutotunerHook:
    """Patches the autotuners, and tells the launch hook which one it is being called from."""

    def __init__(self, observer: Observer) -> None:
        self.in_trial = False
        #: While this is a list, launches are appended to it and go no further.
        self.collected: list[Call] | None = None
        #: The heuristics of the running launch, by the name that each sets.
        self.heuristics: dict[str, Any] = {}
        self._observer = observer
        self._tuned: _AutotunerCall | None = None

    def install(self, autotuner_class: Any, interface: Any) -> None:
        real_init, real_subscript = autotuner_class.__init__, interface.__getitem__

        # Hooking instances catches subclasses that override `run` or `_bench`.
        @functools.wraps(real_init)
        def init(autotuner: Any, /, *args: Any, **kwargs: Any) -> None:
            real_init(autotuner, *args, **kwargs)
            autotuner.run = functools.partial(self._run, autotuner)
            for name in _TRIAL_METHODS:
                if hasattr(autotuner, name):
                    trial = functools.partial(self._trial, getattr(autotuner, name))
                    setattr(autotuner, name, trial)

        def subscript(kernel: Any, grid: Any) -> Any:
            # A cached launch would skip the autotuner, and be recorded without its other configs.
            inner = _layers(kernel) if _caches_launches(kernel) else ()
            if any(isinstance(layer, autotuner_class) for layer in inner):
                for cache in kernel.kernel_cache:
                    cache.clear()
            return real_subscript(kernel, grid)

        autotuner_class.__init__ = init
        if not self._job.setup.device:
            interface.__getitem__ = subscript

    def follow_heuristics(self, heuristics: Any) -> None:
        real_run = heuristics.run

        @functools.wraps(real_run)
        def run(layer: Any, /, *args: Any, **kwargs: Any) -> Any:
            outer, self.heuristics = self.heuristics, self.heuristics | layer.values
            try:
                return real_run(layer, *args, **kwargs)
            finally:
                self.heuristics = outer

        heuristics.run = run

    @property
    def _job(self) -> Job:
        return self._observer.job

    @property
    def _times_configs(self) -> bool:
        """Whether autotuners run as usual: while recording on a device."""
        return self._job.setup.device and self._job.mode is Mode.RECORD

    @property
    def config(self) -> Config | None:
        config = getattr(self._tuned.autotuner, "best_config", None) if self._tuned else None
        return _settings(config, self._tuned.autotuner) if config and self._tuned else None

    def alternatives(self) -> list[Call]:
        """The current launch under each of the autotuner's other configs."""
        if (tuned := self._tuned) is None:
            return []
        chosen = tuned.autotuner.best_config
        calls: list[Call] = []
        with mock.patch.multiple(self, collected=calls), contextlib.ExitStack() as stack:
            # A caching wrapper holds a lock while it launches, so it would deadlock: bypass it.
            for layer in filter(_caches_launches, _layers(tuned.autotuner)):
                stack.enter_context(mock.patch.object(layer, "run", layer.fn.run))
            for config in self._configs(tuned):
                if _settings(config, tuned.autotuner) != _settings(chosen, tuned.autotuner):
                    # A config that cannot even be called is no candidate for the autotuner either.
                    with contextlib.suppress(Exception):
                        _call(tuned, config)
        tuned.autotuner.best_config = chosen
        return calls

    def _run(self, autotuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        with mock.patch.multiple(self, _tuned=_AutotunerCall(autotuner, args, kwargs)):
            assert self._tuned is not None
            if self._times_configs:
                return type(autotuner).run(autotuner, *args, **kwargs)
            configs = self._configs(self._tuned)
            pins = self._job.target.configs if self._job.target else self._job.experiment.pins
            pin = pins.get(place_of(unwrap_jit(autotuner)))
            config = next((c for c in configs if _settings(c, autotuner) == pin), configs[0])
            if config.pre_hook is not None:
                config.pre_hook({**autotuner.nargs, **kwargs, **config.all_kwargs()})
            return _call(self._tuned, config)

    def _trial(self, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with mock.patch.multiple(self, in_trial=True), witness.away():
            return method(*args, **kwargs)

    def _configs(self, tuned: _AutotunerCall) -> list[Any]:
        autotuner = tuned.autotuner
        if hasattr(autotuner, "generate_key_and_configs"):
            autotuner.generate_key_and_configs(*tuned.args, **tuned.kwargs)
        elif hasattr(autotuner, "_gen_tile_configs") and not self._times_configs:
            self._generate_by_running(tuned)
        autotuner.nargs = dict(zip(autotuner.arg_names, tuned.args, strict=False))
        pruned = autotuner.prune_configs(tuned.kwargs) if len(autotuner.configs) > 1 else None
        return list(pruned or autotuner.configs)

    def _generate_by_running(self, tuned: _AutotunerCall) -> None:
        """Runs 3.2.0's tiling autotuner without launching: it makes its configs inside `run`."""
        autotuner = tuned.autotuner
        autotuner.cache.clear()
        autotuner._bench = lambda *args, **kwargs: [0.0]
        autotuner._batch_bench = lambda *args, configs, **kwargs: dict.fromkeys(configs, 0.0)
        with mock.patch.multiple(self, collected=[]):
            type(autotuner).run(autotuner, *tuned.args, **tuned.kwargs)


def _layers(kernel: Any) -> Iterator[Any]:
    while hasattr(kernel, "fn"):
        yield kernel
        kernel = kernel.fn


def _caches_launches(layer: Any) -> bool:
    """Whether a wrapper caches launches, as Triton-Ascend's `libentry` and its copies do."""
    return isinstance(getattr(layer, "kernel_cache", None), tuple)


def _call(tuned: _AutotunerCall, config: Any) -> Any:
    tuned.autotuner.best_config = config
    to_fit = getattr(config, "ubtune_cfg", None) or {}  # The options that make it fit UB.
    return tuned.autotuner.fn.run(*tuned.args, **(config.all_kwargs() | tuned.kwargs | to_fit))


def _settings(config: Any, autotuner: Any) -> Config:
    """A config's own arguments, and the options in which the autotuner's configs differ."""
    others = [other.all_kwargs() for other in autotuner.configs]
    return {
        name: str(value)
        for name, value in config.all_kwargs().items()
        if name in config.kwargs or any(other.get(name) != value for other in others)
    }
