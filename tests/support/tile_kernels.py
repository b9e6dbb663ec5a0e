"""Kernels as text, each with the sizes that may change without changing its results."""

import textwrap

from support.source_launches import launch_of, tensor

HELPERS = """
def lanes(first, N):
    return first + tl.arange(0, N)

def peak(values):
    return tl.max(tl.abs(values), axis=0)

def fetch(pointer, offsets):
    return tl.load(pointer + offsets)

def put(pointer, values):
    tl.store(pointer, values)
"""
GRID = "pid = tl.program_id(0)\nat = pid * B + tl.arange(0, B)\nx = tl.load(X + at)\n"
LOOP = """
pid = tl.program_id(0)
total = 0.0
for start in range(0, n, B):
    at = pid * n + start + tl.arange(0, B)
    x = tl.load(X + at)
"""
SQUARE = """
rows = tl.program_id(0) * A + tl.arange(0, A)
columns = tl.program_id(1) * B + tl.arange(0, B)
at = rows[:, None] * n + columns[None, :]
x = tl.load(X + at)
"""

#: By name: a kernel's body, and its free sizes.
KERNELS = {
    "elementwise": (GRID + "tl.store(Y + at, x * 2)", "B"),
    "its own positions": (GRID + "tl.store(Y + at, at)", "B"),
    "an arange in a helper": (
        "at = lanes(tl.program_id(0) * B, B)\nput(Y + at, fetch(X, at))",
        "B",
    ),
    "an arange under another name": (
        "size = B\nat = tl.program_id(0) * size + tl.arange(0, size)\ntl.store(Y + at, 1)",
        "B",
    ),
    "a norm of each program's block": (GRID + "tl.store(Y + at, x / tl.max(x))", ""),
    "a norm of each round's block": (LOOP + "    tl.store(Y + at, x * 3 / tl.max(x))", ""),
    "a norm by a method": (LOOP + "    tl.store(Y + at, x - x.sum(0))", ""),
    "a norm in a helper": (LOOP + "    put(Y + at, x / peak(x))", ""),
    "a norm beside an atomic": (GRID + "tl.store(Y + at, x / peak(x))\ntl.atomic_add(W, 1)", ""),
    "a norm beside a total": (
        LOOP + "    total += tl.sum(x)\n    tl.store(Y + at, x / peak(x))\ntl.store(W, total)",
        "",
    ),
    "a norm by the running maximum": (
        LOOP + "    total = tl.maximum(total, peak(x))\n    tl.store(Y + at, x / total)",
        "",
    ),
    "a norm that a comparison of constants switches off": (
        LOOP + "    if 3 > 4:\n        x = x / peak(x)\n    tl.store(Y + at, x)",
        "B",
    ),
    "an online softmax that accumulates in memory": (
        LOOP
        + "    top = tl.maximum(total, tl.max(x))\n"
        + "    part = ext.extract_slice(tl.sum(tl.exp(x - top)), [0], [1], [1])\n"
        + "    tl.store(W + pid, tl.load(W + pid) * tl.exp(total - top) + part)\n"
        + "    total = top",
        "B",
    ),
    "a norm that accumulates in memory": (
        LOOP + "    tl.store(W + pid, tl.load(W + pid) + tl.sum(x / peak(x)))",
        "",
    ),
    "a norm that is switched off": (
        GRID + "if FLAG:\n    x = x / peak(x)\ntl.store(Y + at, x)",
        "B",
    ),
    "a sum for each block": (GRID + "tl.store(Y + pid, tl.sum(x))", ""),
    "a sum of the blocks' maxima": (LOOP + "    total += tl.max(x)\ntl.store(Y + pid, total)", ""),
    "a sum of the blocks' lengths": (
        LOOP + "    total += tl.sqrt(tl.sum(x * x))\ntl.store(Y + pid, total)",
        "",
    ),
    "a sort of each block": (LOOP + "    tl.store(Y + at, tl.sort(x))", ""),
    "a scan of each block": (LOOP + "    tl.store(Y + at, tl.cumsum(x, 0))", ""),
    "a scale for each block": (GRID + "tl.store(Y + at, x * tl.load(W + pid))", ""),
    "a scale for each round": (LOOP + "    tl.store(Y + at, x * tl.load(W + start // B))", ""),
    "weights for a block": (GRID + "tl.store(Y + at, x * tl.load(W + tl.arange(0, B)))", ""),
    "the size as a number": (GRID + "tl.store(Y + at, x / B)", ""),
    "the place within a block": (GRID + "tl.store(Y + at, x + tl.arange(0, B))", ""),
    "the front of each block": (
        GRID + "tl.store(Y + at, tl.where(tl.arange(0, B) < B // 2, x, -x))",
        "",
    ),
    "a mask within each block": (GRID + "tl.store(Y + at, x, mask=tl.arange(0, B) < 4)", ""),
    "a mask by what is left": (
        LOOP + "    tl.store(Y + at, x, mask=tl.arange(0, B) < n - start)",
        "B",
    ),
    "each pair within a block": (
        GRID + "for j in range(B):\n    put(Y + at * n + j, x * tl.load(X + pid * B + j))",
        "",
    ),
    "a norm along one axis": (SQUARE + "tl.store(Y + at, x / tl.max(x, 1)[:, None])", "A"),
    "a norm along the other": (SQUARE + "tl.store(Y + at, x / tl.max(x.T, 1)[None, :])", "B"),
    "a norm of groups within a block": (
        GRID + "groups = tl.reshape(x, (B // 32, 32))\n"
        "tl.store(Y + at, tl.reshape(groups / tl.max(groups, 1, keep_dims=True), (B,)))",
        "B",
    ),
    "a masked tile that spans its row": (
        "columns = tl.arange(0, B)\nat = tl.program_id(0) * n + columns\n"
        "x = tl.load(X + at, mask=columns < n)\ntl.store(Y + at, x / tl.sum(x), mask=columns < n)",
        "",
    ),
    "several such rows": (
        "rows = tl.program_id(0) * A + tl.arange(0, A)\n"
        "at = rows[:, None] * n + tl.arange(0, B)[None, :]\nx = tl.load(X + at)\n"
        "tl.store(Y + at, x / tl.sum(x, axis=-1)[:, None])",
        "A",
    ),
    "a sum across rounds": (LOOP + "    total += tl.sum(x) / n\ntl.store(Y + pid, total)", "B"),
    "a maximum across rounds": (LOOP + "    total = max(total, peak(x))\nput(Y + pid, total)", "B"),
    "a tile of sums across rounds": (
        LOOP.replace("0.0", "tl.zeros((B,), tl.float32)")
        + "    total = total + x\ntl.store(Y + pid, tl.sum(total))",
        "B",
    ),
    "a sum across programs": (GRID + "tl.atomic_add(Y, tl.sum(x))", "B"),
    "a sum in memory": (LOOP + "    tl.store(Y + pid, tl.load(Y + pid) + tl.sum(x))", "B"),
    "a sum in a while loop": (
        "start, total = 0, 0.0\nwhile start < n:\n"
        "    total += tl.sum(tl.load(X + start + tl.arange(0, B)))\n    start = start + B\n"
        "tl.store(Y, total)",
        "B",
    ),
    "a scan with a carry": (
        LOOP + "    tl.store(Y + at, tl.cumsum(x, 0) + total)\n    total += tl.sum(x)",
        "B",
    ),
    "a softmax in two passes": (
        """
        top, total = -1e30, 0.0
        for start in range(0, n, B):
            x = fetch(X, lanes(start, B))
            higher = tl.maximum(top, tl.max(x))
            total = total * tl.exp(top - higher) + tl.sum(tl.exp(x - higher))
            top = higher
        for start in range(0, n, B):
            put(Y + lanes(start, B), tl.exp(fetch(X, lanes(start, B)) - top) / total)
        """,
        "B",
    ),
    "a matmul": (
        """
        rows, columns = lanes(tl.program_id(0) * A, A), lanes(tl.program_id(1) * B, B)
        left = X + rows[:, None] * n + tl.arange(0, C)[None, :]
        right = W + tl.arange(0, C)[:, None] * n + columns[None, :]
        total = tl.zeros((A, B), tl.float32)
        for _ in range(tl.cdiv(n, C)):
            total = tl.dot(tl.load(left), tl.load(right), total)
            left += C
            right += C * n
        tl.store(Y + rows[:, None] * n + columns[None, :], total)
        """,
        "ABC",
    ),
    "a matmul of one size, with block pointers": (
        """
        top, side = tl.program_id(0) * B, tl.program_id(1) * B
        left = tl.make_block_ptr(X, (n, n), (n, 1), (top, 0), (B, B), (1, 0))
        right = tl.make_block_ptr(W, (n, n), (n, 1), (0, side), block_shape=(B, B), order=(1, 0))
        total = tl.zeros((B, B), tl.float32)
        for _ in range(0, n, B):
            total += tl.dot(tl.load(left), tl.load(right))
            left, right = tl.advance(left, (0, B)), right.advance((B, 0))
        tl.store(tl.make_block_ptr(Y, (n, n), (n, 1), (top, side), (B, B), (1, 0)), total)
        """,
        "B",
    ),
    "a product of each pair of blocks": (
        SQUARE + "tl.store(Y + at, tl.dot(tl.dot(x, tl.trans(x)), x))",
        "",
    ),
    "a branch on a round's number": (
        LOOP + "    if start // B % 2 == 1:\n        x = -x\n    put(Y + at, x)",
        "",
    ),
    "a choice by a program's number": (GRID + "put(Y + at, -x if pid & 1 else x)", ""),
    "a mask by a program's number": (GRID + "tl.store(Y + at, x, mask=pid < 4)", ""),
    "a branch on a block's peak": (GRID + "if peak(x) > 1:\n    x *= 0.5\nput(Y + at, x)", ""),
    "a return on a block's peak": (GRID + "if peak(x) < 1:\n    return\nput(Y + at, x)", ""),
    "a loop on a block's peak": (GRID + "while peak(x) > 1:\n    x *= 0.5\nput(Y + at, x)", ""),
    "a mask by a block's peak": (GRID + "tl.store(Y + at, x, mask=x == peak(x))", ""),
    "a lookup by a block's peak": (GRID + "put(Y + at, x * fetch(W, peak(x).to(tl.int32)))", ""),
    "a count of blocks": (LOOP + "    if peak(x) > 1:\n        total += 1\nput(Y, total)", ""),
    "a branch that ends before the store": (
        GRID + "if peak(x) > 1:\n    tl.device_print('large', x)\nput(Y + at, x)",
        "B",
    ),
    "work for the first program": (GRID + "put(Y + at, x)\nif pid == 0:\n    put(W, 1)", "B"),
    "a return past the last block": (
        GRID + "if pid >= tl.cdiv(n, B):\n    return\nput(Y + at, x)",
        "B",
    ),
    "a branch around empty blocks": (
        GRID + "if tl.sum(at < n) > 0:\n    tl.store(Y + at, x, mask=at < n)",
        "B",
    ),
    "a running argmax": (
        "best = 0" + LOOP + "    top = tl.max(x)\n    if top > total:\n"
        "        total, best = top, start + tl.argmax(x, 0)\nput(Y + pid, best)",
        "B",
    ),
    "the first value of each block": (GRID + "put(Y + at, x - tl.load(X + pid * B))", ""),
    "the first lane of each block": (GRID + "put(Y + at, x - tl.get_element(x, (0,)))", ""),
    "each lane in turn": (
        GRID + "for j in range(B):\n    put(Y + pid * B + j, tl.get_element(x, (j,)))",
        "B",
    ),
    "each block reversed": (GRID + "put(Y + pid * B + (B - 1 - tl.arange(0, B)), x)", ""),
    "each block rotated": (GRID + "put(Y + pid * B + (tl.arange(0, B) + 1) % B, x)", ""),
    "a butterfly in each block": (GRID + "put(Y + at, x + fetch(X, at ^ (B // 2)))", ""),
    "a pointer to each round's scale": (LOOP + "    put(Y + at, x * tl.load(W))\n    W += 1", ""),
    "a sum of the squares of sums": (
        LOOP + "    part = tl.sum(x)\n    total += part * part\nput(Y + pid, total)",
        "",
    ),
    "a running sum in each lane": (
        LOOP.replace("0.0", "tl.zeros((B,), tl.float32)")
        + "    total += x\n    put(Y + at, total)",
        "",
    ),
    "offsets that advance": (
        "at = tl.arange(0, B)\nfor _ in range(tl.cdiv(n, B)):\n"
        "    tl.store(Y + at, fetch(X, at), mask=at < n)\n    at += B",
        "B",
    ),
    "swizzled programs": (
        """
        i, j = tl.swizzle2d(tl.program_id(0), tl.program_id(1), tl.cdiv(n, A), tl.cdiv(n, B), 8)
        at = lanes(i * A, A)[:, None] * n + lanes(j * B, B)[None, :]
        put(Y + at, fetch(X, at))
        """,
        "AB",
    ),
}


def text_of(body):
    head = "def kernel(X, W, Y, n, A: tl.constexpr, B: tl.constexpr, C: tl.constexpr, "
    head += "FLAG: tl.constexpr):\n"
    return head + textwrap.indent(textwrap.dedent(body).strip(), "    ") + "\n" + HELPERS


def arguments():
    return {"X": tensor(2**20), "n": 4096, "A": 16, "B": 128, "C": 32, "FLAG": False}


def launch(body, grid=(48, 32), **changes):
    return launch_of(text_of(body), grid, **(arguments() | changes))
