"""Seconds per kernel on the offline back end, each forked from a warm process.

Run it as: python tests/benchmarks/offline_backend.py
"""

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


def measure(backend, kernel, grid, *args):
    """The least time of a few runs."""
    times = []
    for _ in range(RUNS):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            launch = describe(bind(kernel, grid, args, {}), folder, keep_all=False)
            spec.save(launch, folder / "launch.json")
            started = time.perf_counter()
            backend.profile(Request(launch, folder / "launch.json", folder / "run", 600))
            times.append(time.perf_counter() - started)
    return min(times)


def main():
    print(f"{'kernel':16}{'seconds':>8}{'at 10x the work':>18}")
    backend, rows = offline.create("Ascend910B1"), []
    for (name, usual), large in zip(calls(1).items(), calls(10).values(), strict=True):
        seconds = measure(backend, *usual)
        rows.append((seconds, measure(backend, *large) / seconds))
        print("{:16}{:8.2f}{:17.2f}x".format(name, *rows[-1]), flush=True)
    medians = map(statistics.median, zip(*rows, strict=True))
    print("{:16}{:8.2f}{:17.2f}x".format("median", *medians))


if __name__ == "__main__":
    main()
