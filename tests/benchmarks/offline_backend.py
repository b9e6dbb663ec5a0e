"""Seconds per kernel on the offline back end, each from a cold process.

Run it as: python tests/benchmarks/offline_backend.py
"""

import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

import torch

from pytest_triton_sim.backends import offline
from pytest_triton_sim.backends.protocol import Request
from pytest_triton_sim.launch import spec
from pytest_triton_sim.launch.describe import bind, describe

sys.path.insert(0, str(Path(__file__).parents[1]))
from support import offline_kernels as kernels

RUNS = 3


def calls(scale):
    """The work is `scale` times the usual. Float tensors are never read, so they stay small."""
    x, half = torch.empty(1024), torch.empty(1024, dtype=torch.float16)
    index, wide = torch.zeros(1024, dtype=torch.int32), torch.zeros(1024, dtype=torch.int64)
    n, rows = 16_000 * scale, 128 * scale
    lengths = torch.arange(rows, dtype=torch.int32) % 512
    blocks = (-(-n // 1024),)
    return {
        "add": (kernels.add, blocks, x, x, x, n, 1024),
        "add in a loop": (kernels.add_in_a_loop, (2,), x, x, x, n, 128),
        "i64 multiply": (kernels.multiply, blocks, wide, wide, wide, n, 1024),
        "gather": (kernels.gather, blocks, x, index, x, n, 1024),
        "ragged copy": (kernels.copy_ragged, (rows,), x, lengths, x, 512, 128),
        "softmax": (kernels.softmax, (8,), x, x, rows, 100, 128),
        "layer norm": (kernels.layer_norm, (rows,), x, x, x, x, 100, 1e-5, 128),
        "matmul": (kernels.matmul, (4, 4), half, half, half, 250, 250, 250 * scale, 64, 64, 64),
        "attention": (kernels.attention, (8,), half, half, half, half, 512 * scale, 64, 64, 64),
    }


def processor_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(kernel, grid, *args):
    """The least wall and processor time of a few runs."""
    backend, times = offline.create("Ascend910B1"), []
    for _ in range(RUNS):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            launch = describe(bind(kernel, grid, args, {}), folder, keep_all=False)
            spec.save(launch, folder / "launch.json")
            wall, processor = time.perf_counter(), processor_seconds()
            backend.profile(Request(launch, folder / "launch.json", folder / "run", 600))
            times.append((time.perf_counter() - wall, processor_seconds() - processor))
    return tuple(map(min, zip(*times, strict=True)))


def main():
    print(f"{'kernel':16}{'wall s':>8}{'CPU s':>8}{'CPU at 10x the work':>22}")
    rows = []
    for (name, usual), large in zip(calls(1).items(), calls(10).values(), strict=True):
        wall, processor = measure(*usual)
        rows.append((wall, processor, measure(*large)[1] / processor))
        print("{:16}{:8.2f}{:8.2f}{:21.2f}x".format(name, *rows[-1]), flush=True)
    medians = map(statistics.median, zip(*rows, strict=True))
    print("{:16}{:8.2f}{:8.2f}{:21.2f}x".format("median", *medians))


if __name__ == "__main__":
    main()
