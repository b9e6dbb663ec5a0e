"""A Triton driver, last compiler stage and launcher for the fake device.

The real front end compiles each kernel to Triton IR, so names, errors and source lines are real.
The "binary" is a list of invented instructions, one per operation.

In the scenario, `launcher` is an error in building one. With `mutates`, each launch adds 1 to its
tensors, and with `prefers_blocks`, a tuner's winner is the config with most blocks. `metadata` is
added to each compiled kernel's.
"""

import importlib
import json
import math
import os
import pickle
import re
import subprocess
import sys
import types
from pathlib import Path

import torch
import triton.tools
from support.fake_cann import injection
from triton.backends import backends
from triton.backends.ascend import compiler, utils
from triton.backends.compiler import GPUTarget
from triton.runtime import driver
from triton.testing import do_bench

milliseconds = 0.0

_INSTRUCTIONS = {
    "tt.load": ("MOV_OUT_TO_UB", "MTE2", 400),
    "tt.store": ("MOV_UB_TO_OUT", "MTE3", 250),
    "tt.dot": ("MMAD", "CUBE", 85),
    "arith.addf": ("VADD", "VECTOR", 50),
    "arith.mulf": ("VMUL", "VECTOR", 50),
    "math.exp": ("VEXP", "VECTOR", 2000),
}
_DEVICES = "triton.tools.get_ascend_devices"
_UB_BITS = 192 * 1024 * 8
_CUBE_CORES = {"Ascend910B3": 20, "Ascend310P3": 4, "Ascend950PR_9599": 36}


def chip():
    return os.environ.get("CAMODEL_SOC_VERSION", "Ascend910B3")


def install():
    backends["ascend"].compiler.add_stages = _add_stages
    # Hashing all of Triton takes a second, and these caches live for one test.
    sys.modules["triton.compiler.compiler"].triton_key = lambda: "fake"
    driver.set_active(_Driver())
    if injection.scenario().get("asks_the_host"):  # As 3.2.1 and 3.2.2 do, on a host with no 950.
        triton.tools.__path__.append(str(Path(__file__).parent / "later_tools"))
        importlib.import_module(_DEVICES)


def _add_stages(backend, stages, options):
    stages["ttir"] = lambda module, metadata: compiler.make_ttir(module, metadata, options)
    stages["npubin"] = _assemble


def _assemble(module, metadata):
    text = str(module)
    name = re.search(r'tt\.func public @"?(\w+)', text)[1]
    metadata.update(name=f"{name} aiv", kernel_name=name, mix_mode="aiv", shared=1, tensor_kinds=[])
    metadata.update(injection.scenario().get("metadata", {}))
    aliases = dict(re.findall(r"^(#loc\d*) = loc\((.*)\)$", text, re.MULTILINE))

    def frames(alias):
        if place := re.fullmatch(r'"(.*)":(\d+):\d+', aliases[alias]):
            path = re.sub(rb"\\(\w\w)", lambda byte: bytes([int(byte[1], 16)]), place[1].encode())
            return [f"{path.decode()}:{place[2]}"]
        return [
            frame for inner in re.findall(r"#loc\d*", aliases[alias]) for frame in frames(inner)
        ]

    rows = []
    for operation, rest, alias in re.findall(r"(\w+\.\w+) (.*) loc\((#loc\d*)\)$", text, re.M):
        if operation in _INSTRUCTIONS:
            bits = 32 * max(map(int, re.findall(r"tensor<(\d+)x", rest)), default=1)
            if bits > _UB_BITS:
                file, _, line = frames(alias)[0].rpartition(":")
                said = f"ub overflow, requires {bits} bits while {_UB_BITS} bits available!"
                error = f'loc("{file}":{line}:0): error: {said}\n'.encode()
                os.write(2, b"///------------------[ERROR][Triton][BEG]------------------\n")
                raise subprocess.CalledProcessError(1, "bishengir-compile", stderr=error)
            stack = [] if utils._is_debug_line_info_disabled() else frames(alias)
            rows.append([*_INSTRUCTIONS[operation], 1, stack])
    return json.dumps([["MOV_XD_SPR", "SCALAR", 1, 1, []], *rows]).encode()


class _Launcher:
    def __init__(self, source, metadata):
        if error := injection.scenario().get("launcher"):
            raise RuntimeError(error)
        self.source, self.name = source, metadata.kernel_name

    def __call__(self, x, y, z, stream, rows, metadata, launch_metadata, enter, leave, *values):
        global milliseconds
        jit, blocks = self.source.fn, math.prod((x, y, z))
        names = [parameter.name for parameter in jit.params if not parameter.is_constexpr]
        arguments = self.source.constants | dict(zip(names, values, strict=True))
        script = injection.scenario()
        milliseconds += 200 / blocks if script.get("prefers_blocks") else 20 * blocks
        mixed = any(row[1] == "CUBE" for row in rows)
        kinds = ("cubecore0", "veccore0", "veccore1") if mixed else ("veccore0",)
        at_once = _CUBE_CORES.get(chip(), 24) * (1 if mixed else 2)
        cores = {
            f"core{block}.{kind}": [row for row in rows if (row[1] == "CUBE") == ("cube" in kind)]
            for block in range(min(blocks, at_once))
            for kind in kinds
        }
        tensors = {name: value for name, value in arguments.items() if torch.is_tensor(value)}
        injection.launch(
            self.name + ("_mix_aic" if mixed else ""),
            cores,
            blocks,
            file=jit.fn.__code__.co_filename,
            scalars={name: it for name, it in arguments.items() if isinstance(it, int | float)},
            for_950=getattr(sys.modules.get(_DEVICES), "is_compile_on_910_95", None),
            heads={name: tensor.flatten()[:4].tolist() for name, tensor in tensors.items()},
        )
        for tensor in tensors.values() if script.get("mutates") else ():
            tensor.add_(1)
        if any(not tensor.is_floating_point() for tensor in tensors.values()):
            _compute(jit, (x, y, z), arguments, list(tensors.values()))


def _compute(jit, grid, arguments, tensors):
    """Only integers steer later launches. In a fork, as the interpreter patches Triton for good."""
    read_end, write_end = os.pipe()
    if (child := os.fork()) == 0:
        try:
            from triton.runtime.interpreter import GridExecutor

            GridExecutor(jit.fn, jit.arg_names, grid)(**arguments)
            with os.fdopen(write_end, "wb") as pipe:
                pickle.dump([tensor.tolist() for tensor in tensors], pipe)
        finally:
            os._exit(0)
    os.close(write_end)
    with os.fdopen(read_end, "rb") as pipe:
        for tensor, result in zip(tensors, pickle.load(pipe), strict=True):
            tensor.copy_(torch.tensor(result))
    os.waitpid(child, 0)


class _Driver:
    launcher_cls = _Launcher
    utils = types.SimpleNamespace(
        load_binary=lambda name, binary, shared, device: (name, json.loads(binary), 0, 0),
        get_device_properties=lambda device: {
            "max_shared_mem": 1,
            "num_aicore": 20,
            "num_vectorcore": 40,
        },
    )

    def get_current_target(self):
        return GPUTarget("npu", chip(), 0)

    def get_current_device(self):
        return 0

    def get_current_stream(self, device=None):
        return 0

    def get_benchmarker(self):
        return do_bench

    def get_device_interface(self):
        return torch.npu

    def get_empty_cache_for_benchmark(self):
        return torch.empty(1)
