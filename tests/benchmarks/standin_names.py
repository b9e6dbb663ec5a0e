"""Compares the CPU stand-in with a real torch_npu wheel, which needs no CANN to be read.

    pip download --no-deps torch-npu==2.13.0
    python tests/benchmarks/standin_names.py torch_npu-*.whl [CHECKOUT...]

It lists the names of `torch_npu.npu` that only one of the two has, and those that the checkouts use
in vain. It then holds the stand-in's native operators to the wheel's own shape functions.
"""

import ast
import math
import re
import sys
import unittest.mock
import zipfile
from collections import Counter
from pathlib import Path

from pytest_triton_sim import standin
from pytest_triton_sim.standin.imports import Placeholder


def bound_names(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.alias):
            yield node.asname or node.name


def compare_names(wheel, npu):
    files = [name for name in wheel.namelist() if re.fullmatch(r"torch_npu/npu/.*\.py", name)]
    real = {part.removesuffix(".py") for name in files for part in name.split("/")}
    real.update(*(bound_names(wheel.read(name)) for name in files))
    listed = re.search(rb"__all__ = (\[.*?\])", wheel.read("torch_npu/npu/__init__.py"), re.DOTALL)
    public, ours = set(ast.literal_eval(listed[1].decode())), vars(npu)
    refused = {name for name in public if isinstance(ours.get(name), Placeholder)}
    print(f"public names: {len(public)}; of them fail by name when called: {len(refused)}")
    print("lacking:", sorted(public - ours.keys()))
    print(
        "invented:",
        sorted(name for name in ours.keys() - real - public if not name.startswith("__")),
    )
    return real


def compare_uses(checkouts, real, npu):
    files = (file for checkout in checkouts for file in Path(checkout).rglob("*.py"))
    pattern = re.compile(r"\btorch(?:_npu)?\.npu\.(\w+)")
    used = Counter(n for f in files for n in pattern.findall(f.read_text("utf-8", "replace")))
    used = Counter({name: count for name, count in used.items() if name in real})
    unanswered = [n for n in used if isinstance(vars(npu).get(n, Placeholder("")), Placeholder)]
    print(f"used by the checkouts: {len(used)} names, {used.total()} times")
    print("of them unanswered:", {name: used[name] for name in unanswered})


def shape_functions(wheel, torch):
    found = {}

    def impl(library, name):
        return lambda function: found.setdefault(name, function)

    tree = ast.parse(wheel.read("torch_npu/op_plugin/meta/_meta_registrations.py"))
    known = unittest.mock.MagicMock()
    scope = {"torch": torch, "math": math, "impl": impl, "m": None, "torch_npu": known}
    scope |= {"ops_error": str, "ErrCode": known, "get_soc_version": int}
    for node in tree.body:
        if isinstance(node, ast.FunctionDef | ast.Assign) and "Library(" not in ast.unparse(node):
            try:
                exec(compile(ast.Module([node], []), "wheel", "exec"), scope)
            except (AttributeError, NameError):
                continue  # It needs more of torch_npu.
    return found


def calls(torch):
    def t(*shape, dtype=torch.float16):
        return torch.zeros(shape, dtype=dtype)

    x, rows, gamma, picks = t(2, 3, 16), t(6, 16), t(16), t(6, 2, dtype=torch.int32)
    bytes_, scales = t(6, 16, dtype=torch.int8), t(16, dtype=torch.float32)
    alone = "fast_gelu npu_fast_gelu npu_gelu npu_silu npu_gelu_mul npu_geglu npu_dynamic_quant"
    for name in alone.split():
        yield name, (x,), {}
    yield "npu_swiglu", (rows, 0), {}
    for name in ("npu_rotary_mul", "npu_interleave_rope", "npu_top_k_top_p"):
        yield name, (x, x, x), {}
    yield "npu_layer_norm_eval", (x, [16]), {}
    yield "npu_scaled_masked_softmax", (x, x), {}
    yield "npu_rms_norm", (x, gamma), {}
    yield "npu_gemma_rms_norm", (x, t(3, 16)), {}
    yield "npu_add_rms_norm", (x, x, gamma), {}
    yield "npu_add_layer_norm", (x, x, gamma, gamma), {}
    yield "npu_apply_rotary_pos_emb", (x, rows, x, x), {}
    yield "npu_mrope", (picks, rows, t(6, 8), rows, 8), {}
    yield "npu_quantize", (x, scales, None, torch.qint8), {}
    yield "npu_quant_matmul", (bytes_, t(16, 16, dtype=torch.int8), scales), {}
    yield "npu_grouped_matmul", ([rows], [t(2, 16, 8)]), {"split_item": 2, "group_type": 0}
    yield "npu_fusion_attention", (t(2, 4, 5, 16), t(2, 4, 7, 16), t(2, 4, 7, 8), 4, "BNSD"), {}
    yield "npu_fusion_attention", (t(2, 5, 64), t(2, 7, 32), t(2, 7, 32), 4, "BSH"), {}
    yield "npu_moe_gating_top_k_softmax", (rows,), {"k": 2}
    yield "npu_moe_gating_top_k", (rows, 2), {}
    yield "npu_moe_init_routing", (rows, picks, picks, 4), {}
    yield "npu_moe_token_permute", (rows, picks), {"num_out_tokens": -2}
    yield "npu_moe_token_unpermute", (t(12, 16), picks.flatten(), t(6, 2)), {}


def layout(result):
    if isinstance(result, list | tuple):
        return [layout(each) for each in result]
    return (tuple(result.shape), result.dtype) if hasattr(result, "shape") else type(result)


def main(path, *checkouts):
    standin.install("Ascend910B1", ())
    import torch
    import torch_npu

    from pytest_triton_sim.standin import native

    wheel = zipfile.ZipFile(path)
    compare_uses(checkouts, compare_names(wheel, torch.npu), torch.npu)
    real, tried, differing = shape_functions(wheel, torch), set(), 0
    for name, args, kwargs in calls(torch):
        tried.add(name)
        ours, theirs = (layout(f(*args, **kwargs)) for f in (getattr(torch_npu, name), real[name]))
        if ours != theirs:
            differing += 1
            print(f"{name} gives {ours}, and the wheel {theirs}")
    print(f"native operators: {len(tried)} compared, {differing} differ")
    print("not compared:", sorted(native.by_name().keys() - tried))


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
