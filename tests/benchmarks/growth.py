"""Time and memory at ten times the source, and at ten times the tensor data of a launch.

PYTHONPATH=tests python tests/benchmarks/growth.py
"""

import importlib.util
import tempfile
import time
import tracemalloc
from pathlib import Path

import torch
from support.project import HEADER, driver, scale

from pytest_triton_sim.discovery import drivers
from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.discovery.kernels import find_kernels
from pytest_triton_sim.launch.describe import bind, describe


def discover_and_plan(folder, kernels):
    names = [f"op{index}" for index in range(kernels)]
    files = [folder / "ops.py", folder / "test_ops.py"]
    files[0].write_text(HEADER + "".join(map(scale, names)))
    files[1].write_text(driver(*names))

    def work():
        project = Project(folder)
        found = find_kernels(files, project).kernels
        eligible = drivers.Eligible(frozenset(files[1:]), frozenset(), frozenset())
        assert all(drivers.plan(found, files, eligible, project).candidates.values())

    return work


def store_a_launch(folder, mebibytes):
    path = folder / "kernel.py"
    path.write_text(HEADER.replace("import torch_npu\n", "") + scale())
    spec = importlib.util.spec_from_file_location("kernel", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    x = torch.randn(mebibytes * 2**18)
    call = bind(module._scale, (1,), (x, torch.empty(1), 1), {"BLOCK": 128})
    return lambda: describe(call, Path(tempfile.mkdtemp(dir=folder)), keep_all=True)


def cost(prepare, size):
    with tempfile.TemporaryDirectory() as folder:
        work = prepare(Path(folder), size)
        tracemalloc.start()
        work()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        started = time.process_time()
        work()
        return time.process_time() - started, peak


if __name__ == "__main__":
    for prepare, size, unit in ((discover_and_plan, 200, "kernels"), (store_a_launch, 64, "MiB")):
        small, large = cost(prepare, size), cost(prepare, 10 * size)
        print(
            f"{prepare.__name__}, {10 * size} against {size} {unit}: "
            f"time x{large[0] / small[0]:.1f}, memory x{large[1] / small[1]:.1f}"
        )
