"""Turns a table of launches that were timed on devices into walked launches.

`docs/accuracy.md` describes the table. Of each source file only the jit functions are run.
"""

import ast
import csv
import functools
import importlib.util
import json
import os
import subprocess
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import torch
import triton.language as tl

from pytest_triton_sim.launch import compat, spec
from pytest_triton_sim.launch.describe import bind, describe

TABLE = Path(__file__).with_name("launches.csv")
VECTOR_PIPES = {"aiv_vec": "VECTOR", "aiv_scalar": "SCALAR", "aiv_mte2": "MTE2", "aiv_mte3": "MTE3"}
CUBE_PIPES = {"aic_mac": "CUBE", "aic_scalar": "SCALAR", "aic_mte2": "MTE2", "aic_fixpipe": "FIXP"}


@dataclass(frozen=True)
class Measurement:
    """What a device did with one launch."""

    id: str
    #: Launches of one group can be compared with each other.
    group: str
    #: The kernel's file and name.
    kernel: str
    soc: str
    #: Its time, or None where only the pipes' ratios were published.
    cycles: float | None
    #: The part of the time for which each pipe was busy, by the kind of core and the pipe.
    busy: dict[tuple[str, str], float]


def read_table(path=TABLE, set_aside=False):
    """The rows that may shape the model, or else those that are set aside to test it."""
    with Path(path).open(newline="", encoding="utf-8-sig") as file:
        return [row for row in csv.DictReader(file) if bool(row.get("set_aside")) == set_aside]


def measurement(row):
    cycles = float(row["duration_us"] or 0) * float(row["clock_mhz"]) / float(row["scale"])
    busy = {
        (core, pipe): float(row[column])
        for core, pipes in (("vector", VECTOR_PIPES), ("cube", CUBE_PIPES))
        for column, pipe in pipes.items()
        if row[column]
    }
    kernel = f"{row['kernel_path']}::{row['kernel_name']}"
    return Measurement(row["id"], row["group"], kernel, row["soc"], cycles or None, busy)


def record(row, clones, folder):
    """Writes a row's launch into a new folder. Returns its path, or None without the source."""
    fetch = functools.partial(_fetch, clones, row["repo"], row["commit"])
    if (source := fetch(row["kernel_path"])) is None:
        return None
    compat.install()
    folder.mkdir(parents=True, exist_ok=True)
    (file := folder / "kernels.py").write_text(f"{_only_kernels(source)}\n{row['helpers']}")
    found = importlib.util.spec_from_file_location("kernels", file)
    found.loader.exec_module(module := importlib.util.module_from_spec(found))
    given = json.loads(row["launch"])
    torch.manual_seed(0)
    args = tuple(_value(each, fetch) for each in given["args"])
    kwargs = {name: _value(each, fetch) for name, each in given["kwargs"].items()}
    call = bind(getattr(module, row["kernel_name"]), given["grid"], args, kwargs)
    spec.save(describe(call, folder, keep_all=False), folder / "launch.json")
    return folder / "launch.json"


def _fetch(clones, repository, commit, path):
    for home in (Path(each, repository.replace("/", "+")) for each in clones):
        if (home / path).is_file():
            return (home / path).read_bytes()
        git = home / "repo" if (home / "repo").is_dir() else home
        shown = subprocess.run(["git", "-C", git, "show", f"{commit}:{path}"], capture_output=True)
        if not shown.returncode:
            return shown.stdout
    return None


def _only_kernels(source):
    # Some files get these two through another module.
    kept = ast.parse("import triton, triton.language as tl").body
    for node in ast.parse(source).body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            if ast.unparse(node).split()[1].partition(".language")[0] == "triton":
                kept.append(node)
        elif isinstance(node, ast.FunctionDef):
            node.decorator_list = [d for d in node.decorator_list if "triton.jit" in ast.unparse(d)]
            kept += [node] if node.decorator_list else []
    return os.linesep.join(map(ast.unparse, kept))


def _value(given, fetch):
    match given:
        case {"tl": name}:
            return getattr(tl, name)
        case {"pt": [file, key]}:
            return torch.load(BytesIO(fetch(file)), map_location="cpu", weights_only=True)[key]
        case {"t": dtype, "shape": shape}:
            dtype = getattr(torch, dtype)
            if "data" in given:
                return torch.tensor(given["data"], dtype=dtype).reshape(shape)
            if "randint" in given:
                return torch.randint(given["randint"], shape, dtype=dtype)
            tensor = torch.empty(shape, dtype=dtype)
            # A large one is never touched, and so takes no memory.
            return tensor.fill_(1) if tensor.numel() <= 2**16 else tensor
    return given
