"""Makes small faults in a kernel's source, and says whether one changes what a launch does."""

import ast
import copy
from dataclasses import replace

import numpy as np

from pytest_triton_sim.interpreter import run, values
from pytest_triton_sim.interpreter.memory import Memory, WatchedBuffer
from pytest_triton_sim.launch import spec
from pytest_triton_sim.launch.rebuild import rebuild
from pytest_triton_sim.launch.syntax import called

KINDS = ("mask", "atomic", "reset", "operator", "index")
#: A result has changed if it moves by this part of its root mean square.
CHANGE = 0.02
#: The interpreter's operations for one launch.
BUDGET = 150_000
OTHER_OPERATOR = {ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Add, ast.Div: ast.Mult}


def mutants(source, kind):
    """Yields the line and the source of each mutant of one kind."""
    tree = ast.parse(source)
    for number, node in enumerate(ast.walk(tree)):
        if MUTATIONS[kind](copy.deepcopy(node)):
            mutant = copy.deepcopy(tree)
            MUTATIONS[kind](list(ast.walk(mutant))[number])
            yield node.lineno, ast.unparse(mutant) + "\n"


def is_call(node, *names):
    return isinstance(node, ast.Call) and called(node) in names


def drop_mask(node):
    if not is_call(node, "load", "store"):
        return False
    masking = [each for each in node.keywords if each.arg in ("mask", "boundary_check")]
    dropped = ("mask", "other", "boundary_check", "padding_option")
    node.keywords = [each for each in node.keywords if each.arg not in dropped]
    return bool(masking)


def drop_atomic(node):
    if not is_call(node, "atomic_add") or len(node.args) != 2:
        return False
    node.keywords = [each for each in node.keywords if each.arg == "mask"]
    old = ast.Call(ast.parse("tl.load").body[0].value, node.args[:1], node.keywords)
    node.func = ast.parse("tl.store").body[0].value
    node.args[1] = ast.BinOp(old, ast.Add(), node.args[1])
    return True


def drop_reset(node):
    """Moves an accumulator's start out of the first loop that holds one."""
    for field in ("body", "orelse"):
        body = getattr(node, field, None)
        for at, loop in enumerate(body if isinstance(body, list) else ()):
            for each in loop.body if isinstance(loop, ast.For) else ():
                value = each.value if isinstance(each, ast.Assign) else None
                if is_call(value, "zeros", "full") or getattr(value, "value", None) == 0:
                    loop.body.remove(each)
                    body.insert(at, each)
                    return True
    return False


def change_operator(node):
    if not isinstance(node, ast.BinOp | ast.AugAssign) or type(node.op) not in OTHER_OPERATOR:
        return False
    node.op = OTHER_OPERATOR[type(node.op)]()
    return True


def shift_index(node):
    if not is_call(node, "make_block_ptr", "load", "store") or not node.args:
        return False
    is_plain = isinstance(node.args[0], ast.BinOp)
    node.args[0] = ast.BinOp(node.args[0], ast.Add(), ast.Constant(1))
    return is_plain or called(node) == "make_block_ptr"


MUTATIONS = dict(
    zip(KINDS, (drop_mask, drop_atomic, drop_reset, change_operator, shift_index), strict=True)
)


def with_source(launch, source):
    """The launch with another kernel, in a file of its own, as it may have more lines."""
    kernel = replace(launch.kernel, source=source, file=f"{launch.kernel.file}.mutant")
    return replace(launch, functions=(kernel, *launch.functions[1:]))


def interpret(launch, path):
    """A launch's buffers after it has run on its recorded integers, and small random floats."""
    buffers, types = [], {each.storage: each for each in launch.tensors.values()}
    for number, storage in enumerate(launch.storages):
        tensor, blob = types[number], spec.blob_path(path, storage)
        data = np.fromfile(blob, np.uint8) if blob else np.zeros(storage.size, np.uint8)
        if "float" in tensor.dtype and not blob:
            drawn = np.random.default_rng(number).random(storage.size // tensor.itemsize, "float32")
            drawn = (drawn - 0.25) / 2
            is_bf16 = tensor.dtype == "bfloat16"
            data = (values.to_bfloat16(drawn) if is_bf16 else drawn.astype(tensor.dtype)).view("u1")
        buffers.append(WatchedBuffer(data))
    rebuilt = rebuild(launch)
    pointers = {
        name: run.Pointer(each.storage, each.offset * each.itemsize, each.pointee or each.dtype)
        for name, each in launch.tensors.items()
    }
    run.interpret(rebuilt.kernel, launch.grid, rebuilt.scalars | pointers, Memory(buffers), BUDGET)
    return buffers


def harm(kind, launch, before, after):
    """What a mutant does to a launch: `strays`, `races`, `changes`, or None."""
    types = {each.storage: each.dtype for each in launch.tensors.values()}
    if any(new.strays - old.strays for old, new in zip(before, after, strict=True)):
        return "strays"
    if kind == "atomic" and any(each.is_shared for each in after):
        return "races"
    for number, pair in enumerate(zip(before, after, strict=True)):
        old, new = (numbers(each.data, types[number]) for each in pair)
        if np.linalg.norm(old - new) > CHANGE * np.linalg.norm(old):
            return "changes"
    return None


def numbers(data, dtype):
    typed = values.from_bfloat16(data) if dtype == "bfloat16" else data.view(dtype)
    return np.nan_to_num(typed.astype(float), nan=1e9, posinf=1e9, neginf=-1e9)
