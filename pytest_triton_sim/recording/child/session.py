"""Runs a job in a pytest session, so that conftests and ini keys apply to every kind of driver."""

from __future__ import annotations

import functools
import os
from pathlib import Path

import pytest

from pytest_triton_sim.recording.child import generated, markers, script, tests
from pytest_triton_sim.recording.child.observer import Observer
from pytest_triton_sim.recording.steps import Step
from pytest_triton_sim.system.files import relative


def run_session(observer: Observer) -> int:
    job, scratch = observer.job, observer.journal.folder
    overrides = (
        *("addopts=", "log_cli=false", "log_file=", "filterwarnings=", "python_files=*.py"),
        "required_plugins=",  # The parent has checked them, and some are turned off here.
        f"cache_dir={scratch / 'cache'}",
        "strict_config=false",  # The user may have turned off the plugin that one of these is for.
    )
    arguments = [
        *job.setup.pytest_arguments,
        *job.files,
        *(word for override in overrides for word in ("-o", override)),
        f"--basetemp={scratch / 'tmp'}",
        # Assertions are left to `suppress_asserts`, and output to the parent, which bounds it.
        *("--assert=plain", "--capture=no", "--tb=short", "-p", "no:randomly"),
    ]
    return pytest.main(arguments, plugins=[_JobPlugin(observer)])


class _JobPlugin:
    def __init__(self, observer: Observer) -> None:
        self._observer = observer

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> bool:
        return True  # Importing a driver's file is a step, so it waits for the loop below.

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        job, observer = self._observer.job, self._observer
        session.config.hook.pytest_triton_sim_setup.call_historic()
        runner = tests.PytestRunner(session, observer)
        session.config.pluginmanager.register(runner)
        for file in map(Path, job.files):
            name = relative(file.resolve(), Path(job.setup.root))
            os.chdir(job.setup.cwd)
            if job.kind == "script":
                observer.run(Step(name, "script"), functools.partial(script.run, file))
            elif job.kind == "generated":
                generated.run(file, name, observer)
            elif job.kind == "survey":
                markers.survey(runner.collect(file, name), observer)
            else:
                runner.run(runner.collect(file, name))
        observer.journal.write(done=True)
        return True
