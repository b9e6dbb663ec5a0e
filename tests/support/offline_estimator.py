"""Estimates calls of kernels in this process, and compiles each specialization only once."""

import contextlib
import gc
from pathlib import Path

from pytest_triton_sim.chips import CHIPS, DEFAULT_SOC
from pytest_triton_sim.compiler.ir.reader import read
from pytest_triton_sim.estimator.costs import CostModel
from pytest_triton_sim.estimator.explain import explain
from pytest_triton_sim.estimator.limits import DEFAULT_LIMITS
from pytest_triton_sim.estimator.walked import CompiledKernel, walk_launch
from pytest_triton_sim.launch import spec, values


class Estimator:
    """Is called as a `Bench` is, and also takes a chip, limits and a release.

    It keeps only the IR of a compile. Use a `Bench` for the compiler's notes and its use of UB.
    """

    def __init__(self, bench):
        self._bench = bench
        self._modules = {}

    def __call__(self, *args, soc=DEFAULT_SOC, limits=DEFAULT_LIMITS, release=None, **kwargs):
        launch, chip = self._bench.launch(*args, **kwargs), CHIPS[soc]
        module, loops_over_grid = self._compile(launch, soc, release)
        kernel = CompiledKernel(module, _passed_arguments(launch), loops_over_grid)
        with _rare_collections():
            walked = walk_launch(kernel, launch, chip, self._read_storage, limits)
            profile, _ = explain(walked, CostModel(chip))
        return self._bench.diagnose(launch, profile)

    def _compile(self, launch, soc, release):
        key = launch.kernel.file, launch.kernel.name, launch.specialization, soc, release
        if key not in self._modules:
            # With an empty grid, there is nothing to walk.
            profile = self._bench.profile(launch, soc, release=release, grid=(0, 1, 1))
            path = Path(profile.log).with_name("kernel.generic.mlir")
            self._modules[key] = read(path.read_text(encoding="utf-8")), profile.loops_over_grid
        return self._modules[key]

    def _read_storage(self, storage):
        blob = spec.blob_path(self._bench.folder / "launch.json", storage)
        return blob.read_bytes() if blob else None


def _passed_arguments(launch):
    """The arguments that Triton does not turn into constants, as it does with a 1."""
    scalars = {name: values.unpack(value, None) for name, value in launch.scalars.items()}
    given = scalars | launch.tensors
    variables = [given[name] for name in launch.parameters if name not in launch.constexprs]
    return tuple(each for each in variables if not (type(each) is int and each == 1))


@contextlib.contextmanager
def _rare_collections():
    """Makes the garbage collector wait as it does in the back end's child."""
    before = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*before)
