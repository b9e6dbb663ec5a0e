"""Runs a job in a pytest session, so that conftests and ini keys apply to every kind of driver."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

import pytest

from pytest_triton_sim.recording.child import (
    helpers,
    markers,
    reads,
    script,
    sources,
    suppress_asserts,
    tests,
)
from pytest_triton_sim.recording.child.observer import NeedsNewProcess, Observer
from pytest_triton_sim.recording.job import DriverSetup, Job, load_job
from pytest_triton_sim.sandbox import client as sandbox
from pytest_triton_sim.system import forks
from pytest_triton_sim.system.files import relative


def run_session(observer: Observer) -> int:
    job = observer.job
    scratch = Path(job.setup.scratch, f"pytest-{os.getpid()}")
    scratch.mkdir(exist_ok=True)
    overrides = (
        *("addopts=", "log_cli=false", "log_file=", "filterwarnings=", "python_files=*.py"),
        "required_plugins=",  # The parent has checked them, and some are turned off here.
        f"cache_dir={scratch / 'cache'}",
        "strict_config=false",  # The user may have turned off the plugin that one of these is for.
    )
    arguments = [
        *_conftest_limit(job.setup),
        *job.files,
        *job.setup.pytest_arguments,
        *_conftest_arguments(job),
        *(word for override in overrides for word in ("-o", override)),
        f"--basetemp={scratch / 'tmp'}",
        # Assertions are left to `suppress_asserts`, and output to the parent, which bounds it.
        *("--assert=plain", "--capture=no", "--tb=short", "-p", "no:randomly"),
    ]
    try:
        return pytest.main(arguments, plugins=[_JobPlugin(observer)])
    except SystemExit as error:
        print(f"ERROR: a conftest exited with {error.code!r}")
        return 1


def _conftest_arguments(job: Job) -> Iterator[str]:
    """The options that the conftests above the job's files define."""
    for conftest, words in job.setup.conftest_arguments.items():
        if any(Path(file).is_relative_to(Path(conftest).parent) for file in job.files):
            yield from words


def _conftest_limit(setup: DriverSetup) -> list[str]:
    """Lets in the conftests above tests that lie outside the rootdir."""
    top = os.path.commonpath([setup.root, *setup.outer_tests])
    return [f"--confcutdir={top}"] if setup.outer_tests else []


class _JobPlugin:
    def __init__(self, observer: Observer) -> None:
        self._observer = observer

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> bool:
        return True  # Importing a driver's file is a step, so it waits for the loop below.

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        observer, starter = self._observer, os.getpid()
        session.config.hook.pytest_triton_sim_setup.call_historic()
        if forks.is_warm():
            sources.save()
            reads.note_modules()
            # A conftest may have touched the device in any way.
            if (order := forks.serve(may_fork=not observer.job.setup.device)) is None:
                return True
            sandbox.branch()
            observer.take(load_job(order))
            suppress_asserts.follow(observer.job)
            session.config.args = list(observer.job.files)
        with contextlib.suppress(NeedsNewProcess):
            _run_job(session, observer)
        reads.save(observer.journal.folder)
        sources.save()
        if os.getpid() != starter:  # The session goes on in the warm process, and ends there.
            session._setupstate.teardown_exact(None)
            leave(0)
        return True


def leave(status: int) -> NoReturn:
    """Exits at once: threads and exit handlers that a driver left must not hold the run up."""
    forks.flush()
    os._exit(status)


def _run_job(session: pytest.Session, observer: Observer) -> None:
    job, runner = observer.job, tests.PytestRunner(session, observer)
    session.config.pluginmanager.register(runner)
    helpers.install(job)
    for file in map(Path, job.files):
        name = relative(file.resolve(), Path(job.setup.root))
        os.chdir(job.setup.cwd)
        if job.kind == "script":
            script.run(file, name, observer)
        elif job.kind == "generated":
            from pytest_triton_sim.recording.child.generated import running  # It imports torch.

            running.run(file, name, observer)
        elif job.kind == "survey":
            markers.survey(runner.collect(file, name), observer)
        else:
            runner.run(runner.collect(file, name))
    observer.serve(lambda want: [])
