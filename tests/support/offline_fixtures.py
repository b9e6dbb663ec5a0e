"""Fixtures that take kernels through the offline back end."""

import contextlib
import functools
import itertools
import runpy
import textwrap
from dataclasses import replace
from pathlib import Path

import pytest

from pytest_triton_sim.backends import offline
from pytest_triton_sim.backends.protocol import Request
from pytest_triton_sim.chips import DEFAULT_SOC
from pytest_triton_sim.diagnosis.diagnose import SourceLine, diagnose
from pytest_triton_sim.launch import spec
from pytest_triton_sim.launch.describe import bind, describe
from pytest_triton_sim.measure.checker import Checker
from pytest_triton_sim.measure.measurement import LaunchFile
from pytest_triton_sim.model import Case
from pytest_triton_sim.system import codec, process
from pytest_triton_sim.tuner.sameness import Sameness
from pytest_triton_sim.workspace.folders import Workspace


@functools.lru_cache(maxsize=3)
def _backends_in(environment):
    """Returns a function of a chip and a release, whose back ends all share one warm process.

    Starting that process costs more than a compile. It keeps the environment that it started
    with, so each `environment` gets its own.
    """
    first = offline.create(DEFAULT_SOC)

    @functools.cache
    def backend(soc, release):
        return replace(first, soc=soc, toolchain=offline.create(soc, release).toolchain)

    return backend


class Bench:
    """Takes calls of kernels through the real back end."""

    def __init__(self, folder):
        self.folder = folder
        self.numbers = itertools.count()

    def launch(self, kernel, grid, *args, unreliable=(), **kwargs):
        call = bind(kernel, grid, args, kwargs)
        return describe(
            call, self.folder, keep_all=False, is_reliable=lambda name: name not in unreliable
        )

    def save(self, launch):
        path = self.folder / f"{next(self.numbers)}.json"
        spec.save(launch, path)
        return path

    def backend(self, soc=DEFAULT_SOC, release=None):
        return _backends_in(frozenset(process.inherited_environment().items()))(soc, release)

    def profile(self, launch, soc=DEFAULT_SOC, timeout=120, release=None, compiled=None, **changes):
        launch = replace(launch, **changes)
        path = self.save(launch)
        request = Request(launch, path, path.with_suffix(""), timeout, compiled=compiled)
        return self.backend(soc, release).profile(request)

    def checker(self):
        (workspace := Workspace(self.folder / "work", "session")).prepare()
        return Checker(self.backend(), workspace, timeout=120, use_cache=False)

    def check(self, launch, empties=()):
        """What looking for a launch's hazards gives."""
        checked = self.checker().check(LaunchFile(self.save(launch)), empties)
        assert checked, [log.read_text() for log in self.folder.rglob("*.log")]
        return checked

    def touched(self, *args, **kwargs):
        """What a call of a kernel touches of each tensor."""
        launch = self.launch(*args, **kwargs)
        return self.checker().count_touched(LaunchFile(self.save(launch)))

    def compare(self, before, after):
        """The tuner's verdict on whether two launches do the same job."""
        result = self.folder / f"{next(self.numbers)}.json"
        paths = self.folder / "compiled", self.save(before), self.save(after), result
        with contextlib.closing(self.backend().warm_tree("pytest_triton_sim.tuner.child")) as tree:
            tree.run((DEFAULT_SOC, *map(str, paths)), timeout=120, log=result.with_suffix(".log"))
        return codec.loads(Sameness, result.read_bytes())

    def jit(self, body, parameters, helpers=""):
        """A kernel from the text of its body."""
        path = self.folder / f"kernel_{next(self.numbers)}.py"
        body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
        head = f"import triton\nimport triton.language as tl\n{textwrap.dedent(helpers)}"
        path.write_text(f"{head}\n@triton.jit\ndef kernel({parameters}):\n{body}\n")
        return runpy.run_path(str(path))["kernel"]

    def diagnose(self, launch, profile):
        def locate(file, line):
            function = launch.function_at(file, line)
            return SourceLine(file, function.statement_at(line), not function.is_plain(line))

        return diagnose(Case("case", "estimated"), profile, locate)

    def __call__(self, *args, release=None, **kwargs):
        launch = self.launch(*args, **kwargs)
        return self.diagnose(launch, self.profile(launch, release=release))


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.fixture(scope="session")
def estimate(tmp_path_factory):
    from support.offline_estimator import Estimator

    return Estimator(Bench(tmp_path_factory.mktemp("estimates")))


@pytest.fixture(scope="module")
def interpreter(tmp_path_factory):
    pytest.importorskip("triton")
    from support.offline_interpreter import Interpreter

    with contextlib.closing(Interpreter(tmp_path_factory.mktemp("kernels"))) as made:
        yield made


@pytest.fixture(scope="session")
def kernels():
    from support import offline_kernels

    return offline_kernels


@pytest.fixture(scope="session")
def causes():
    from support import cause_kernels

    return cause_kernels


@pytest.fixture(scope="session")
def physics():
    from support import physics_kernels

    return physics_kernels


@pytest.fixture(scope="session")
def line_of(kernels):
    """The number of the kernels' line that ends in `# mark`."""
    lines = Path(kernels.__file__).read_text(encoding="utf-8").splitlines()
    return lambda mark: next(n for n, text in enumerate(lines, 1) if text.endswith(f"# {mark}"))


@pytest.fixture(scope="session")
def empty():
    """Makes tensors by the name of their type. Large ones are never touched, and cost nothing."""
    import torch

    def make(*shape, dtype="float32"):
        maker = torch.empty if "float" in dtype and shape[0] > 64 else torch.zeros
        return maker(*shape, dtype=getattr(torch, dtype))

    return make


@pytest.fixture(scope="session")
def integers():
    import torch

    return lambda values, dtype="int32": torch.tensor(values, dtype=getattr(torch, dtype))
