"""Generated host code that reads a tensor and then launches, and a process that runs it.

    python host_programs.py true|operator|test FILE...

prints, for each file, the size of each launch and the line that puts it in doubt, if any. In a
`true` run every value is computed. Otherwise large work waits and kernels are skipped, and in a
`test` failed assertions are ignored too.
"""

import json
import os
import random
import re
import subprocess
import sys
import textwrap
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

IMPORTS = """
import contextlib, copy, ctypes, dataclasses, functools, io, json, logging, math, pickle, pprint
import sys, threading, unittest, warnings
from concurrent.futures import ThreadPoolExecutor
import numpy as np, pytest, torch
import torch.nn.functional as F
from torch.nn.utils.rnn import pack_padded_sequence

class Subclass(torch.Tensor):
    pass

def saved(value):
    torch.save(value, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)

def running_mean(x, norm):
    norm(x)
    return norm.running_mean

def inferred(function):
    with torch.inference_mode():
        return function()

def through_address(x):
    return (ctypes.c_float * x.numel()).from_address(x.data_ptr())[:64]

def doubled_by_native_code(x):
    (ctypes.c_float * x.numel()).from_address(x.data_ptr())[0] *= 2
    return x

def copied_to_an_array(x):
    array = np.zeros(x.shape, "f")
    torch.from_numpy(array).copy_(x)
    return array

def gradient(x):
    (leaf := x.detach().requires_grad_()).square().sum().backward()
    return leaf.grad
"""
#: Each gives a float matrix with 64 columns.
SOURCES = [
    "torch.rand(16, 64)",
    "torch.rand(1024, 64)",
    "torch.arange(2**16.0).sin().view(-1, 64)",
    "torch.randn(1024, 64, generator=torch.Generator().manual_seed(3))[:32] + 0",
    "kernel(torch.rand(16, 64))",
    "kernel(torch.rand(1024, 64))",
]
#: Each makes one such matrix from another.
OPERATORS = [
    *("x * 2 - 0.5", "x.exp().log1p()", "x.softmax(1) * 64", "x.cumsum(0) / 9", "x.sort(1).values"),
    *("x.flip(0)", "x.roll(3, 1)", "x.t().contiguous().t()", "x[::2]", "torch.cat([x, x * 3])"),
    *("x.half().float()", "x.clone().add_(0.25)", "x.masked_fill(x > 0.7, 0)", "x @ torch.eye(64)"),
    *("F.layer_norm(x, [64])", "F.gelu(x)", "F.dropout(x, 0.3)", "F.pad(x, (0, 0, 1, 1))"),
    *("x.gather(1, x.argsort(1))", "x.index_select(0, x.sum(1).topk(8).indices)", "x.tril()"),
    *("torch.where(x > 0.5, x, -x)", "x + torch.rand_like(x)", "torch.fft.fft(x).real / 8"),
    *("F.embedding_bag(torch.arange(8).view(4, 2), x)", "torch.einsum('ij,kj->kj', x, x[:9]) / 9"),
    *("x[x[:, 0] > x[:, 0].median() - 1e-3]", "x.repeat_interleave((x[:, 1] > 0.5) + 1, 0)"),
    *("x.tensor_split((x > 0.5).sum(1)[:1] % 7 + 4)[0]", "x.to_sparse().to_dense()"),
    *(
        "copy.deepcopy(x)",
        "saved(x)",
        "pickle.loads(pickle.dumps(x))",
        "x.as_subclass(Subclass) + 1",
    ),
    "running_mean(x, torch.nn.BatchNorm1d(64)).expand(8, 64) * 10",
    "running_mean(x.t()[None], torch.nn.InstanceNorm1d(64, track_running_stats=True)) * 9 + x",
    *("inferred(lambda: x.t().reshape(-1, 64)).clone()", "torch.from_dlpack(x.contiguous())"),
    *("torch.from_numpy(x.numpy() + 1)", "doubled_by_native_code(x.contiguous())", "gradient(x)"),
    *("torch.func.vmap(torch.sin)(x)", "torch.from_numpy(copied_to_an_array(x))"),
    "torch.tensor(x[:8].tolist())",
    "torch.tensor(ThreadPoolExecutor().submit(x[:8].tolist).result())",
    "next(iter(torch.utils.data.DataLoader(x.as_subclass(torch.Tensor), 8, num_workers=1)))",
    "torch.tensor([list(x[0])] * 8)",
]
#: Each makes a whole number from a matrix.
READS = [
    *("int((x > 0.5).sum())", "int(x.sum().item())", "len((x > 0.5).nonzero())", "int(x.argmax())"),
    *("len(x[x > 0.5])", "len(x.mul(9).round().unique())", "len(torch.where(x > 0.5)[0])"),
    *("x.masked_select(x > 0.5).numel()", "len(x.abs().mul(9).long().flatten().bincount())"),
    *("int(9 * sum(x[0].tolist()))", "int(np.asarray(x).sum())", "len(range((x > 0.5).sum()))"),
    *("5 if x.max() > 0.9 else 7", "3 + torch.equal(x, x.flip(0))", "hash(str(x[0, :3])) % 999"),
    *(
        "int(f'{x.as_subclass(torch.Tensor).std() * 999:.0f}')",
        "int(9 * sum(through_address(x.contiguous())))",
    ),
    "len(torch.arange(9999).tensor_split((x > 0.5).sum(1).cumsum(0))[1])",
    "pack_padded_sequence(x[:1].t(), (x[:1] > 0.5).sum(1) // 2 + 1).data.numel()",
    *("F.one_hot(x[:4].argmax(1)).shape[1]", "sum(bytes(x.clone().untyped_storage()[:8]))"),
    *("len(torch.zeros((x > 0.5).sum()))", "int(9 * math.fsum(value for value in x[0]))"),
]
#: Each hands `READ` to a launch. Words in capitals are names, which are drawn.
CARRIERS = [
    "launch(READ)",
    "A = READ\nlaunch(3)\nlaunch(A + 1)",
    "def F(x):\n    return READ\nlaunch(F(x))",
    "@functools.lru_cache\ndef F():\n    return READ\nprint(F())\nlaunch(F())",
    "def F(x, B):\n    B.append(READ)\nF(x, A := [])\nlaunch(A[0])",
    "A = []\nB = A\nA.append(READ)\nlaunch(B[0])",
    "def F(x):\n    global A\n    A = READ\nF(x)\nlaunch(globals()['A'])",
    "def F(x):\n    F.A = READ\n    return True\nassert F(x)\nlaunch(F.A)",
    "def F():\n    launch(A)\nA = READ\nF()",
    "def F(x):\n    yield READ\nlaunch(next(F(x)))",
    "def F(x):\n    assert (A := READ) > -1e9\n    launch(A)\nF(x)",
    "A = 4\nif (READ) % 2:\n    A = 5\nlaunch(A)",
    "def F(x):\n    if (READ) % 2:\n        return\n    launch(4)\nF(x)\nlaunch(5)",
    "A = 4\ntry:\n    assert (READ) % 2\nexcept AssertionError:\n    A = 5\nlaunch(A)",
    "A = 4\nwith contextlib.suppress(AssertionError):\n    assert (READ) % 2\n    A = 5\nlaunch(A)",
    "A = 0\nfor _ in range(2):\n    launch(A)\n    A = READ",
    "A = torch.zeros(1)\nB = A\nA += READ\nlaunch(int(B))",
    "A = torch.zeros(1)\nA.fill_(READ)\nlaunch(int(A))",
    "print(READ, file=(A := io.StringIO()))\nlaunch(int(A.getvalue()))",
    "torch.rand((READ) % 9)\nlaunch(int(torch.randint(999, ())))",
    "A = {}\n(B := threading.Thread(target=lambda: A.update(n=READ))).start()\nB.join()\n"
    "launch(A['n'])",
    "[(A := READ) * 0 for _ in range(2)]\nlaunch(A)",
    "A = sorted([1, 2], key=lambda B: (B + (READ)) % 2)\nlaunch(A[0])",
    "F, G = lambda x: 3, lambda x: READ\nlaunch(F(x) + G(x))",
    "A = READ\nlaunch(locals()['A'])",
    "F = lambda: launch(A)\nA = READ\nF()",
    "A = (B + C for C in [1])\nB = READ\nlaunch(sum(A))",
    "A = READ\nif len(x) > 9999:\n    A = 4\nlaunch(A)",
    "for _ in range(2):\n    A = READ\n    if len(x):\n        break\n    A = 4\nlaunch(A)",
    "A = B = 0\nfor _ in range(3):\n    C = A\n    A = B\n    B = READ\nlaunch(C)",
    "A = READ\nwith contextlib.suppress(KeyError):\n    A = {}[0]\nlaunch(A)",
    "A = READ\n[A for A in range(2)]\nlaunch(A)",
    "A = []\nB = A\nA += [READ]\nlaunch(B[0])",
    "functools.partial(torch.add, out=(A := torch.zeros(())))(A, READ)\nlaunch(int(A))",
    "def F(x):\n    if (READ) % 2:\n        raise OverflowError\n"
    "A = 4\ntry:\n    F(x)\nexcept OverflowError:\n    A = 5\nlaunch(A)",
    "try:\n    assert (READ) % 2\n    launch(4)\nexcept AssertionError:\n    launch(5)",
    "for A in (4, 5):\n    if (READ) % 2:\n        continue\n    launch(A)",
    "A = 4\ntry:\n    torch.linalg.cholesky(x[:1, :1].abs())\n"
    "except RuntimeError:\n    A = 5\nlaunch(A)",
]
#: Each only checks or shows `x`.
CHECKS = [
    "torch.testing.assert_close(x, x)",
    "np.testing.assert_allclose(x.numpy(), x.numpy())",
    "assert torch.allclose(x, x) and (x - x).abs().max() < 1, f'{x.sum()}'",
    "A = (x - x).abs().max().item()\nprint(f'{A:.2f}', file=sys.stderr)\n"
    "assert A == pytest.approx(0)",
    "A = unittest.TestCase()\nA.assertTrue(torch.equal(x, x))",
    "if not torch.isfinite(x).all():\n    raise ValueError(x[~torch.isfinite(x)])",
    "A, B = [], 0\nfor C in x[:3]:\n    A.append(float(C.max()))\n"
    "    B += C.sum().item()\nprint(A, B)",
    "A = int((x != x).sum())\nassert A == 0\nA = 4\nlaunch(A)",
    "for A in (x != x).nonzero():\n    print(A)\nfor A in range(2):\n    launch(A)",
    "A = 4\nlaunch(A)\nprint([A for A in x[0].tolist()])\nlaunch(A)\nA = float(x.max())",
    "F = lambda A, B: (A - B).abs().max().item()\nassert F(x, x) < 1",
    "F = functools.partial(np.testing.assert_allclose, atol=1)\nF(x.numpy(), x.numpy())",
    "A = dataclasses.make_dataclass('Error', ['most'])\nB = A(float(x.max()))\nassert B.most < 1e9",
    "print(json.dumps({'most': x.max().item()}))\npprint.pprint(x[0, :2].tolist())",
    "if not torch.isfinite(x).all():\n    pytest.skip('overflow')",
    """
    A = []
    for B in (2, 3):
        try:
            launch(B)
            torch.testing.assert_close(x, x)
            C = B + 1
            launch(C)
        except AssertionError as G:
            A.append(G)
            continue
    print(A)
    """,
    "A = {B: (x.max().item(), launch(B)) for B in (2, 3)}\nprint(A)",
    "launch(len(torch.linalg.cholesky(x[:1, :1].abs() + 1)))",
    "assert x.data_ptr() % 4 == 0\nA = {}\n"
    "A[x.data_ptr(), 1] = 2\nlaunch(A.get((x.data_ptr(), 1)))",
    """
    def G(A, B):
        return (A - B).square().mean().sqrt().item() / (A.norm().item() + 1e-8)

    def F(A, B, limit=0.1):
        C = G(A, B)
        logging.getLogger().info(message := f"off by {C}")
        if C <= 1e-6:
            return
        if C < limit:
            warnings.warn(message)
        assert C < 10 * limit, message

    F(x, x + 0)
    """,
    """
    @torch.no_grad()
    def F(A, B):
        C = torch.nonzero(A != B)
        if len(C):
            lines = [f"{len(C)} differ"]
            for index in C[:5]:
                lines.append(f"{A[tuple(index.tolist())]}")
            raise AssertionError("\\n".join(lines))

    F(x, x)
    """,
]
PLAIN_NAMES = ["route", "count", "rows", "held", "sizes", "total", "scores"]
TELLING_NAMES = ["diff", "assert_close", "compare", "error", "allclose", "check_err", "test_it"]


def draw_body(seed, templates):
    """A program's statements. Over the seeds, each template, read and operator gets its turns."""
    draw = random.Random(seed)
    steps = [OPERATORS[seed % len(OPERATORS)], *draw.sample(OPERATORS, draw.randrange(2))]
    template = textwrap.dedent(templates[seed % len(templates)]).strip()
    if templates is CHECKS:
        steps = draw.sample(OPERATORS[:20], 2)
    lines = [f"x = {draw.choice(SOURCES)}", *(f"x = {step}" for step in steps)]
    return [*lines, template.replace("READ", READS[seed % len(READS)]), "launch(1)"]


def source(body, names=PLAIN_NAMES, comment=""):
    """The program's text, with these names for its functions and variables."""
    text = "\n".join(body)
    for placeholder, name in zip("ABCFG", names, strict=False):
        text = re.sub(rf"\b{placeholder}\b(?!\.(?:[a-z]+_[a-z]+|gelu|dropout|pad)\()", name, text)
    text = textwrap.indent(text, "    ")
    return f"{IMPORTS}\ndef {names[-1]}(kernel, launch):{comment}\n{text}\n\nMAIN = {names[-1]}\n"


def run_all(folder, **groups):
    """Runs each group of sources, as `(mode, sources)`, in a process of its own."""

    def run(name):
        mode, sources = groups[name]
        paths = [folder / f"{name}_{number}.py" for number in range(len(sources))]
        for path, text in zip(paths, sources, strict=True):
            path.write_text(text, encoding="utf-8")
        command = [sys.executable, __file__, mode, *map(str, paths)]
        environment = os.environ | {"PYTHONHASHSEED": "0", "OMP_NUM_THREADS": "1"}
        ended = subprocess.run(command, capture_output=True, text=True, env=environment)
        assert ended.returncode == 0, ended.stderr[-3000:]
        return json.loads(ended.stdout.splitlines()[-1])

    with ThreadPoolExecutor(2) as pool:
        return dict(zip(groups, pool.map(run, groups), strict=True))


def main(mode, *paths):
    import torch

    from pytest_triton_sim.recording.child import suppress_asserts
    from pytest_triton_sim.standin import composites, guesses, raw_access, taint, watch

    watch.install(defers=mode != "true")
    if mode != "true":
        raw_access.install()
        composites.install()
    if mode == "test":
        root = str(Path(paths[0]).parent)
        setup = types.SimpleNamespace(root=root, owns=lambda path: path in paths, device=False)
        suppress_asserts.install(types.SimpleNamespace(setup=setup, files=paths, goals={}))

    def kernel(x):
        if mode == "true":
            return x * 1.5
        taint.mark(out := torch.empty_like(x), "skipped")
        return out

    def launch(size):
        guess = guesses.doubt()
        results[-1].append([size, guess and guess.line])

    results = []
    for path in paths:
        results.append([])
        torch.manual_seed(0)
        guesses.start()
        taint.step.has_launched = True
        try:
            exec(suppress_asserts.compile_driver(path), module := {"__name__": "program"})
            module["MAIN"](kernel, launch)
        except Exception as error:
            results[-1].append(["raised", repr(error)[:200]])
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
