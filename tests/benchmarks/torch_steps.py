"""Scores the price of torch's steps against a device's times for CANN's own operators.

    python tests/benchmarks/torch_steps.py FOLDER...

Each folder holds `op_summary` or `kernel_details` tables, in subfolders that are named after their
chips, such as `Ascend910B3/`. Rows with the same operator, shapes and types count once, at their
median. An operator that has no counterpart in torch, or none with a price, is left out.
"""

import argparse
import math
import statistics
from collections import defaultdict
from pathlib import Path

import pandas as pd
from tabulate import tabulate

from pytest_triton_sim.chips import CHIPS
from pytest_triton_sim.estimator import torch_costs
from pytest_triton_sim.estimator.costs import CostModel
from pytest_triton_sim.model import Action, Use

KINDS = {
    "copy": "TensorMove ConcatD Slice StridedSlice BroadcastTo Tile Pack SplitVD PadV3",
    "transpose": "Transpose",
    "cast": "Cast",
    "fill": "ZerosLike OnesLike Fill Range",
    "arithmetic": "Add Sub Mul Muls RealDiv Neg Exp Log Sqrt Rsqrt Sin Cos Pows Relu ReluGrad Gelu "
    "FastGelu Swish Sigmoid Equal Less Greater GreaterEqual LogicalNot LogicalOr MaskedFill "
    "SelectV2 FloorMod Mish",
    "reduction": "ReduceSum ReduceMean ReduceMax ArgMaxWithValue LpNormV2 LpNormReduceV2",
    "normalization": "SoftmaxV2 LogSoftmaxV2 LogSoftmaxGrad LayerNormV3 RmsNorm",
    "gather": "GatherV2 Index",
    "product": "MatMul MatMulV2 MatMulV3 BatchMatMul BatchMatMulV2 Conv2D",
}
KIND_OF = {name: kind for kind, names in KINDS.items() for name in names.split()}
ITEMSIZES = {"FLOAT": 4, "INT32": 4, "FLOAT16": 2, "DT_BF16": 2, "BF16": 2, "INT64": 8}
ITEMSIZES |= {"BOOL": 1, "INT8": 1, "UINT8": 1}
COLUMNS = {"OP Type": "Type", "Task Duration(us)": "Duration(us)"}
IDENTITY = ["Type", "Input Shapes", "Input Data Types", "Output Shapes", "Output Data Types"]


def uses_of(shapes, dtypes, first, writes):
    for number, (shape, dtype) in enumerate(
        zip(shapes.split(";"), dtypes.split(";"), strict=False)
    ):
        if dtype in ITEMSIZES:
            sizes = tuple(int(size) for size in shape.strip('"').split(",") if size)
            size = math.prod(sizes) * ITEMSIZES[dtype]
            yield Use(
                first + number, sizes, dtype, ITEMSIZES[dtype], 0, size, size, not writes, writes
            )


def action_of(name, in_shapes, in_dtypes, out_shapes, out_dtypes):
    reads = list(uses_of(in_shapes, in_dtypes, 0, writes=False))
    writes = list(uses_of(out_shapes, out_dtypes, 100, writes=True))
    kind, macs = KIND_OF[name], 0
    if not writes:
        return None
    if kind == "fill":
        reads = []
    elif kind == "gather" or "Slice" in name:
        reads[0] = reads[0]._replace(size=min(reads[0].size, writes[0].size))
    elif name == "Conv2D":  # Its output is laid out as N, C1, H, W, C0.
        channels = writes[0].shape[1] * writes[0].shape[-1]
        macs = writes[0].elements * reads[1].elements // channels
    elif kind == "product":  # Whatever is transposed, the three sizes multiply to this.
        batch = math.prod(writes[0].shape[:-2]) if name.startswith("Batch") else 1
        macs = math.isqrt(reads[0].elements * reads[1].elements * writes[0].elements // batch)
    return Action(kind, name, (*reads, *writes), macs)


def read(folder):
    """Yields each distinct operator of a folder's tables: its chip, its action and its cycles."""
    for chip in (CHIPS[each.name] for each in sorted(folder.iterdir()) if each.name in CHIPS):
        tables = [pd.read_csv(x, dtype=str) for x in sorted((folder / chip.name).glob("*.csv"))]
        rows = pd.concat(table.rename(columns=COLUMNS) for table in tables)
        rows = rows[rows["Type"].isin(KIND_OF)].fillna("")
        rows["time"] = rows["Duration(us)"].astype(float)
        for identity, microseconds in rows.groupby(IDENTITY)["time"].median().items():
            if action := action_of(*identity):
                yield chip, action, microseconds * chip.mhz


def ratio(chip, action, cycles, own=None):
    return torch_costs.price(action, CostModel(chip), own).cycles / cycles


def summary(name, ratios):
    errors = [max(each, 1 / each) for each in ratios]
    within = f"{sum(error <= 2 for error in errors) / len(errors):.0%}"
    return name, len(errors), statistics.median(errors), within, statistics.median(ratios)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folders", nargs="+", type=Path)
    by_kind, by_folder = defaultdict(list), defaultdict(list)
    for folder in parser.parse_args().folders:
        for chip, action, cycles in read(folder):
            by_kind[action.kind].append(ratio(chip, action, cycles))
            by_folder[folder.name].append(by_kind[action.kind][-1])
    every = [each for ratios in by_kind.values() for each in ratios]
    rows = [summary(*each) for each in (*by_kind.items(), *by_folder.items(), ("all", every))]
    headings = ("", "operators", "median error", "within 2x", "estimate / device")
    print(tabulate(rows, headings, "github", floatfmt=".2f"))


if __name__ == "__main__":
    main()
