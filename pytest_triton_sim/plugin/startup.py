"""Puts a `--triton-sim` session together: alone, or as xdist's controller or worker."""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import threading
import time
import uuid
from collections.abc import Iterator
from typing import Any

import pytest

from pytest_triton_sim import backends, chips, standin
from pytest_triton_sim.backends import host
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.gate import obligations
from pytest_triton_sim.gate.comparison import check_comparable, check_same_defaults
from pytest_triton_sim.model import Report
from pytest_triton_sim.plugin import forwarding, scope, settings
from pytest_triton_sim.plugin.baselines import StoredBaseline
from pytest_triton_sim.plugin.item_result import BackendInfo
from pytest_triton_sim.plugin.items import KernelItem
from pytest_triton_sim.plugin.measuring import Measuring
from pytest_triton_sim.plugin.progress import Progress
from pytest_triton_sim.plugin.reporting import Reporting
from pytest_triton_sim.plugin.running import Running
from pytest_triton_sim.reports import destinations, store
from pytest_triton_sim.system import codec
from pytest_triton_sim.workspace.folders import Workspace


def before_conftests(config: pytest.Config, parser: pytest.Parser) -> None:
    """Install the stand-in, as conftests run here too and many import `torch_npu` at the top."""
    forwarding.note_options_before_conftests(config, parser)
    with _as_usage_error():
        given = settings.read(config, config.known_args_namespace)
    if not host.has_npu():
        soc = given.soc or os.environ.get("SOC_VERSION") or chips.DEFAULT_SOC
        standin.install(chips.canonical(soc), given.stubs)


def configure(config: pytest.Config) -> None:
    with _as_usage_error():
        config.pluginmanager.register(_Session(config), "triton-sim-session")


class _Session:
    """The pytest plugin that creates and registers the others, once it has what they need."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._settings = settings.read(config, config.option)
        self._started = time.time()
        self._child_arguments = forwarding.driver_arguments(config, self._settings.driver_arguments)
        # Workers may share no disk with the controller, so they are told what they need.
        shared = getattr(config, "workerinput", {}).get("triton_sim")
        self._is_worker = shared is not None
        if shared is not None:
            session, baseline = shared["session"], shared["baseline"]
            self._baseline: Report | None = baseline and codec.decode(Report, baseline)
        else:
            session = f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}"
            path = self._settings.baseline
            self._baseline = None if path is None else store.load(path)
        self._workspace = Workspace(self._settings.folder, session)
        self._progress = None if self._is_worker else Progress()
        if self._progress is not None:
            config.pluginmanager.register(self._progress)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        baseline = codec.encode(self._baseline)
        node.workerinput["triton_sim"] = {"session": self._workspace.session, "baseline": baseline}

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        config = self._config
        with _as_usage_error():
            # Choosing the back ends now shows a fault of the set-up before any item runs.
            info = BackendInfo.of(self._backends) if self._checks_the_toolchain() else None
            self._scope = scope.resolve(session, self._settings)
            self._stored_baseline: StoredBaseline | None = None
            if self._baseline is not None:
                self._stored_baseline = StoredBaseline(self._baseline, self._scope, self._settings)
            self._check_settings()
            config.pluginmanager.register(Running(self._scope, lambda: self._measuring))
            if self._is_worker:
                return
            reporting = Reporting(config, self._settings, self._scope, self._stored_baseline, info)
            config.pluginmanager.register(reporting)
            if not config.option.collectonly:
                reporting.write_placeholders()
                _interrupt_on_sigterm(config)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._items = session.items

    def pytest_report_header(self) -> str:
        return "triton-sim: kernels are the items; tests run only as their drivers"

    def pytest_unconfigure(self) -> None:
        if self._config.option.collectonly:
            return
        if not self._is_worker:
            self._workspace.close()
        self._workspace.tidy(self._started)

    def _checks_the_toolchain(self) -> bool:
        """Whether this process leads a run that measures on its own host."""
        workers = self._config.getoption("tx", [])
        is_local = all(spec.split("//")[0].endswith("popen") for spec in workers)
        return is_local and not self._is_worker and not self._config.option.collectonly

    def _check_settings(self) -> None:
        """Check what depends on conftests, whose hooks may bring rules of any name."""
        given = self._settings
        if not self._config.hook.pytest_triton_sim_findings.get_hookimpls():
            obligations.check_kinds("--triton-sim-fail-on", given.fail_on)
        for kind, path in given.reports:
            destinations.is_baseline(kind, path, given.baseline)  # Raises before any is written.
        if not self._is_worker:
            junit = self._config.getoption("xmlpath", None)
            destinations.check(given.reports, junit and self._config.invocation_params.dir / junit)

    @functools.cached_property
    def _backends(self) -> backends.Backends:
        given = self._settings
        chosen = backends.choose(
            given.backend, given.soc, given.mode, given.slots, given.compiler, given.falls_back
        )
        if self._baseline is not None:
            check_comparable(self._baseline, chosen.main.name, chosen.main.soc)
            check_same_defaults(self._baseline, chosen.main.toolchain)
        self._workspace.prepare()
        return backends.with_offline(chosen, given.compiler, given.tune)

    @functools.cached_property
    def _measuring(self) -> Measuring:
        return Measuring(
            self._config,
            self._settings,
            self._scope,
            tuple(item.kernel for item in self._items if isinstance(item, KernelItem)),
            self._backends,
            BackendInfo.of(self._backends),
            self._stored_baseline,
            self._workspace,
            self._child_arguments,
            self._progress.announce if self._progress else lambda activity: None,
        )


def _interrupt_on_sigterm(config: pytest.Config) -> None:
    """Make a cancelled CI job end as after Ctrl-C: children are stopped and reports written."""
    if threading.current_thread() is threading.main_thread():
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
        config.add_cleanup(lambda: _restore(previous))


def _restore(handler: Any) -> None:
    signal.signal(signal.SIGTERM, handler or signal.SIG_DFL)


@contextlib.contextmanager
def _as_usage_error() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise pytest.UsageError(f"triton-sim: {error}") from None
