"""Puts a `--triton-sim` session together: alone, or as xdist's controller or worker."""

from __future__ import annotations

import contextlib
import functools
import gc
import os
import signal
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_triton_sim import backends, chips, standin
from pytest_triton_sim.backends import host
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.gate import obligations
from pytest_triton_sim.gate.comparison import check_comparable, check_same_defaults
from pytest_triton_sim.model import Kernel, Report
from pytest_triton_sim.plugin import answering, forwarding, scope, settings
from pytest_triton_sim.plugin.baselines import StoredBaseline
from pytest_triton_sim.plugin.item_result import BackendInfo
from pytest_triton_sim.plugin.items import KernelItem
from pytest_triton_sim.plugin.progress import Progress
from pytest_triton_sim.plugin.reporting import Reporting
from pytest_triton_sim.plugin.running import Running
from pytest_triton_sim.recording import inputs
from pytest_triton_sim.reports import destinations, store
from pytest_triton_sim.system import codec
from pytest_triton_sim.workspace.folders import Workspace

if TYPE_CHECKING:
    from pytest_triton_sim.plugin.measuring import Measuring


def before_conftests(config: pytest.Config, parser: pytest.Parser) -> None:
    """Install the stand-in, as conftests run here too and many import `torch_npu` at the top."""
    forwarding.note_options_before_conftests(config, parser)
    with _as_usage_error():
        given = settings.read(config, config.known_args_namespace)
    if not host.has_npu():
        soc = given.soc or os.environ.get("SOC_VERSION") or chips.DEFAULT_SOC
        standin.install(chips.canonical(soc), given.stubs)


def configure(config: pytest.Config) -> None:
    # A library's results are a million objects without cycles, which each collection would search.
    config.add_cleanup(functools.partial(gc.set_threshold, *gc.get_threshold()))
    gc.set_threshold(200_000)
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
            self._baseline: Report | None = baseline and codec.loads(Report, baseline)
        else:
            session = f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}"
            path = self._settings.baseline
            self._baseline = None if path is None else store.load(path)
        self._workspace = Workspace(self._settings.folder, session)
        self._present = inputs.PresentInputs(self._workspace.memos)
        config.add_cleanup(self._present.close)
        self._earlier = self._find_earlier_run(shared)
        if not self._earlier.needs_workers and not self._is_worker:
            config.option.dist = "no"  # xdist reads this after us.
        self._reporting: Reporting | None = None
        self._tidying: threading.Thread | None = None
        self._is_beside_controller = shared is not None and shared["is_local"]
        self._progress = None if self._is_worker else Progress()
        if self._progress is not None:
            config.pluginmanager.register(self._progress)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["triton_sim"] = {
            "session": self._workspace.session,
            "baseline": self._baseline and codec.dumps(self._baseline),
            "is_local": self._is_local,
            "answers": self._earlier.key,
        }

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        config = self._config
        with _as_usage_error():
            # Choosing the back ends now shows a fault of the set-up before any item runs.
            info = BackendInfo.of(self._backends) if self._checks_the_toolchain() else None
            self._scope = scope.resolve(session, self._settings, self._folder_of_outlines())
            self._stored_baseline: StoredBaseline | None = None
            if self._baseline is not None:
                self._stored_baseline = StoredBaseline(self._baseline, self._scope, self._settings)
            self._check_settings()
            config.pluginmanager.register(Running(self._scope, self._answer, self._workspace.root))
            if self._is_worker:
                return
            reporting = Reporting(config, self._settings, self._scope, self._stored_baseline, info)
            config.pluginmanager.register(reporting)
            self._reporting = reporting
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
        if self._reporting is not None:
            self._earlier.replace_with(self._reporting.finished_results(), self._scope)
        if not self._is_worker:
            self._workspace.close()
        if self._tidying is not None:
            self._tidying.join()
        # Local workers share the controller's folder, and a run from the cache has added nothing.
        if not self._earlier.needs_workers and self._tidying is None and not self._is_worker:
            self._workspace.discard_session()
        elif not self._is_beside_controller:
            self._workspace.tidy(self._started)
        gc.freeze()  # pytest collects five times as it exits, which takes a second on a library.

    def _answer(self, kernel: Kernel) -> str:
        """A kernel's result as JSON: that of an earlier run if it holds, or else a new one."""
        known = self._earlier.result(kernel, self._situation, self._scope)
        return known or codec.dumps(self._measuring.result(kernel, self._situation))

    def _find_earlier_run(self, shared: dict[str, Any] | None) -> answering.EarlierRun:
        if shared is not None:
            return answering.EarlierRun(
                self._workspace, shared["answers"], self._present, is_checked=True
            )
        config, given, key = self._config, self._settings, None
        can_hash = given.baseline is None or given.baseline.is_file()  # A pipe is read only once.
        if given.use_cache and can_hash and self._is_local and not config.option.collectonly:
            key = answering.key_of(config, given, self._child_arguments)
        return answering.EarlierRun(self._workspace, key, self._present, is_checked=False)

    @functools.cached_property
    def _situation(self) -> str | None:
        return answering.situation_of(
            self._config, self._settings, self._scope, self._selected, self._backends
        )

    @property
    def _selected(self) -> tuple[Kernel, ...]:
        return tuple(item.kernel for item in self._items if isinstance(item, KernelItem))

    @property
    def _is_local(self) -> bool:
        """Whether all workers run on the controller's host."""
        workers = self._config.getoption("tx", [])
        return all(spec.split("//")[0].endswith("popen") for spec in workers)

    def _folder_of_outlines(self) -> Path | None:
        # Until the working folder is made, with its .gitignore, nothing is written there.
        is_usable = self._settings.use_cache and self._workspace.root.is_dir()
        return self._workspace.memos if is_usable else None

    def _checks_the_toolchain(self) -> bool:
        """Whether this process leads a run that measures on its own host."""
        return self._is_local and not self._is_worker and not self._config.option.collectonly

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
        self._present.read_environment()
        if offline := self._backends.offline:
            offline.warm_up()
            self._config.add_cleanup(offline.close)
        if not self._is_beside_controller:
            self._tidying = threading.Thread(target=self._workspace.drop_old_sessions)
            self._tidying.start()
        from pytest_triton_sim.plugin.measuring import Measuring  # An answer needs none of it.

        return Measuring(
            self._config,
            self._settings,
            self._scope,
            self._selected,
            self._backends,
            BackendInfo.of(self._backends),
            self._stored_baseline,
            self._workspace,
            self._child_arguments,
            self._progress.announce if self._progress else lambda activity: None,
            self._present,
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
