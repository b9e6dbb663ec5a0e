"""Records a project's drivers on the stand-in, without the plugin's pytest or the compiler.

A `Recorder` keeps one warm process, so each further file costs only a fork.
"""

import contextlib
import itertools
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

from pytest_triton_sim.launch import spec
from pytest_triton_sim.model import Driver
from pytest_triton_sim.recording.cache import RecordingCache
from pytest_triton_sim.recording.inputs import PresentInputs
from pytest_triton_sim.recording.job import DriverSetup, Job
from pytest_triton_sim.recording.journal import Journal
from pytest_triton_sim.recording.steps import KernelGoal, RequiredCase, Want, place_key
from pytest_triton_sim.recording.supervise import Supervisor

_numbers = itertools.count()


@dataclass
class Recorded:
    """What one file gave."""

    journal: Journal

    @property
    def failures(self):
        return {run.step.id: run.ending.reason for run in self.journal.runs if run.broke}

    def run(self, test):
        """The run of the function `test_<test>`."""
        (run,) = (run for run in self.journal.runs if run.step.id.endswith(f"::test_{test}"))
        return run

    def last(self, test):
        """The last launch that a test had stored."""
        return self.run(test).recorded[-1]

    def load(self, recorded):
        return spec.load(self.journal.folder / recorded.files[0])

    def load_all(self, recorded):
        """A stored launch under each autotune config."""
        return [spec.load(self.journal.folder / name) for name in recorded.files]

    def data(self, launch, parameter):
        """The bytes that were kept of a tensor's storage."""
        storage = launch.storages[launch.tensors[parameter].storage]
        return (self.journal.folder / storage.blob).read_bytes()

    def shape(self, test, parameter="X"):
        """The shape of a tensor in a test's last stored launch."""
        return list(self.load(self.last(test)).tensors[parameter].shape)


class NextSessionsCache:
    """The cache as each new session finds it, with no fingerprint remembered."""

    def __init__(self, folder, environment):
        self.folder = folder
        self.environment = environment
        self.is_on = True

    @contextlib.contextmanager
    def turned_off(self):
        with mock.patch.object(self, "is_on", False):
            yield

    def restore(self, job):
        if self.is_on:
            self._open().restore(job)

    def save(self, job):
        if self.is_on:
            self._open().save(job)

    def _open(self):
        with mock.patch.dict(os.environ, self.environment, clear=True):
            present = PresentInputs(self.folder / "memos")
        return RecordingCache(self.folder, present.fingerprint)


class Recorder:
    """Use it in a `with`. The keywords replace fields of the `DriverSetup`."""

    def __init__(self, project, cached=False, **changes):
        self.project = project
        folder = project.notes / "cache"
        self.cache = NextSessionsCache(folder, project.environment()) if cached else None
        scratch = project.notes / f"session-{next(_numbers)}"
        scratch.mkdir()
        setup = DriverSetup(
            root=str(project.path),
            cwd=str(project.path),
            soc="Ascend910B1",
            device=False,
            stubs=(),
            pytest_arguments=(),
            keep_tensor_data=False,
            all_configs=False,
            timeout=120,
            memory_bytes=4 << 30,
            package_roots=(),
            memos=str(project.notes / "memos"),
            scratch=str(scratch),
        )
        self.setup = replace(setup, **changes)
        with mock.patch.dict(os.environ, project.environment(), clear=True):
            self._supervisor = Supervisor(self.cache, lambda activity: None)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._supervisor.close()

    def job(self, name, kind="test"):
        """A new job that runs each test of a file once. `ops.py` holds the operators."""
        path = self.project.path / name
        tests = [f"{name}::{test}" for test in re.findall(r"(?m)^def (test_\w+)", path.read_text())]
        cases = tuple(RequiredCase(test, Driver(test, "test")) for test in tests)
        goal = KernelGoal("ops.py::kernel", (), (), is_likely=True)
        return Job(
            self.setup,
            kind,
            (str(path),),
            str(Path(self.setup.scratch, f"job-{next(_numbers)}")),
            goals={place_key(self.project.path / "ops.py", 1): goal},
            required=cases,
            wants=tuple(Want(case=case) for case in cases) or (Want(),),
        )

    def record(self, name="test_ops.py", kind="test"):
        return Recorded(self._supervisor.run(self.job(name, kind)))

    def restore(self, job):
        """What the cache has for a job, or None."""
        self.cache.restore(job)
        return Recorded(Journal(job.folder)) if Path(job.folder).exists() else None
