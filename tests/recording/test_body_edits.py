"""An edit of a kernel's body runs no driver again, unless the host can depend on it."""

import json
import random

import pytest
from support import needs
from support.project import SharedProject
from support.recorder import Recorder

pytestmark = needs.compiler

OPS = '''
    import math
    LIMIT: tl.constexpr = 3
    UNUSED: tl.constexpr = 4

    @triton.jit
    def twice(x):
        return x * 2

    @triton.jit
    def rounded(n):
        return n + 20

    @triton.jit
    def _count(C, n):
        tl.store(C, n + 30)

    @triton.autotune([triton.Config({"BLOCK": 64}), triton.Config({"BLOCK": 128})], key=[])
    @triton.jit
    def _scale(X, Y, Z, n, BLOCK: tl.constexpr):
        """Scales."""
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        x = tl.load(X + at, mask=at < n)
        x = twice(x) + LIMIT
        tl.store(Y + at, x * 7, mask=at < n)

    def make(factor, shift):
        @triton.jit
        def inner(X):
            tl.store(X, tl.load(X) * factor)

        return inner

    def scale(x):
        y, z = torch.empty_like(x), torch.ones_like(x)
        _scale[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](x, y, z, x.numel())
        return (y + 1).float(), z

    def count(n):
        counts = torch.zeros(1, dtype=torch.int32).npu()
        _count[(1,)](counts, n)
        return int(counts)

    def check(x):
        scale(x)
        raise ValueError("after the launch")
'''
#: The size that each driver gives to `scale`.
DRIVERS = {
    "plain": "100",
    "guess": "100 + int(ops.scale(torch.ones(8).npu())[0].sum() > 0)",
    "second_output": "100 + int(ops.scale(torch.ones(8).npu())[1].sum())",
    "failing": "ops.check(torch.ones(8).npu())",
    "interpreted": "ops.count(70)",
    "as_python": "ops.rounded.fn(80)",
    "src": "len(ops._scale.fn.src)",
    "named_src": "src()",
    "cache_key": "1 + int(ops._scale.fn.cache_key[:3], 16)",
    "getsource": "len(inspect.getsource(ops._scale.fn.fn))",
    "linecache": "len(linecache.getlines(ops.__file__))",
    "constants": "sum(x for x in ops._scale.fn.fn.__code__.co_consts if type(x) is int)",
    "file": "len(open(ops.__file__).read())",
    "file_size": "os.path.getsize(ops.__file__)",
    "native": "ctypes.CDLL(None).read(ctypes.CDLL(None).open(b'ops.py', 0), BUFFER, 9999)",
}
READERS = {
    "src",
    "named_src",
    "cache_key",
    "getsource",
    "linecache",
    "constants",
    "file",
    "file_size",
    "native",
}
FILE_READERS = READERS - {"src", "named_src", "cache_key", "constants"}
STORE = "    tl.store(Y + at, x * 7, mask=at < n)\n"
#: For each edit: the old text, the new text, and the drivers that must run again.
EDITS = {
    "a factor": ("x * 7", "tl.exp(x) * 77", READERS),
    "more lines": (STORE, f"    # Why.\n\n    x += 1\n{STORE}", READERS | {"failing"}),
    "a constant dropped": (" + LIMIT", "", READERS),
    "a helper": ("x * 2", "x * 22", FILE_READERS | {"cache_key"}),
    "a helper that the host runs": ("n + 20", "n + 21", FILE_READERS | {"as_python"}),
    "an interpreted kernel": ("n + 30", "n + 31", FILE_READERS | {"interpreted"}),
    "another output": (STORE, f"{STORE}    tl.store(Z + at, x)\n", set(DRIVERS)),
    "another global": ("+ LIMIT", "+ UNUSED", set(DRIVERS)),
    "another variable of a closure": ("* factor", "* factor + shift", set(DRIVERS)),
    "a helper dropped": ("twice(x) +", "x +", set(DRIVERS)),
    "a product": ("x * 7", "tl.dot(x, x)", set(DRIVERS)),
    "the head": ("n, BLOCK: tl.constexpr)", "n, BLOCK: tl.constexpr = 8)", set(DRIVERS)),
    "the wrapper": ("(y + 1)", "(y + 2)", set(DRIVERS)),
    "code after the body": (STORE, f"{STORE}LIMIT = 5\n", set(DRIVERS)),
    "a syntax error": ("x * 7", "x *", set(DRIVERS)),
    "no valid Python": (STORE, f"{STORE}    break\n", set(DRIVERS)),
}


@pytest.fixture(scope="module")
def recorder(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    project.ops(OPS)
    for name, size in DRIVERS.items():
        project.tests(
            "import ctypes, inspect, linecache, os, ops\nBUFFER = (ctypes.c_char * 9999)()",
            "def src(): return len(ops._scale.fn.src)",
            f"def test_it():\n    ops.scale(torch.ones({size}).npu())",
            name=f"test_{name}.py",
        )
    with Recorder(project, cached=True) as recorder:
        for name in DRIVERS:
            recorder.record(f"test_{name}.py")
        yield recorder


@pytest.fixture
def project(recorder):
    recorder.project.ops(OPS)
    return recorder.project


def restore(recorder, name):
    return recorder.restore(recorder.job(f"test_{name}.py"))


def contents(recorded):
    """All that a recording says."""
    launches = recorded.journal.folder.glob("[0-9]*.json")
    return recorded.journal.runs, {x.name: json.dumps(json.loads(x.read_text())) for x in launches}


def assert_equals_a_new_recording(recorder, name, restored):
    with recorder.cache.turned_off():
        assert contents(restored) == contents(recorder.record(f"test_{name}.py"))


@pytest.mark.parametrize("edit", EDITS)
def test_only_the_drivers_that_can_see_an_edit_run_again(recorder, project, edit):
    old, new, expected = EDITS[edit]
    project.edit("ops.py", old, new)
    restored = {name: restore(recorder, name) for name in DRIVERS}
    assert {name for name, each in restored.items() if each is None} == expected
    for name in {"plain", "guess", "failing"} - expected:
        assert_equals_a_new_recording(recorder, name, restored[name])


def test_after_any_edits_of_bodies_a_restored_recording_equals_a_new_one(recorder, project):
    draw, reused = random.Random(0), 0
    statements = ["pass", "# A comment.", "", "unused = 1", "unused = LIMIT", "math = 2"]
    statements += ["unused = range(\n        2\n    )", "tl.static_assert(True)", "unused = twice"]
    statements += ["tl.load(Z)", "n = n + 1"]
    anchors = ["    return x * 2", "    return n + 20", "    tl.store(C", "    x = twice", STORE]
    for _ in range(10):
        project.ops(OPS)
        for anchor in draw.sample(anchors, 2):
            project.edit("ops.py", anchor, f"    {draw.choice(statements)}\n{anchor}")
        for name in draw.sample(sorted(DRIVERS), 4):
            if restored := restore(recorder, name):
                assert_equals_a_new_recording(recorder, name, restored)
                reused += 1
    assert reused >= 8


def test_a_file_saved_with_other_line_ends_is_followed_too(recorder, project):
    path = project.path / "ops.py"
    path.write_bytes(path.read_bytes().replace(b"x * 7", b"x * 8").replace(b"\n", b"\r\n"))
    assert_equals_a_new_recording(recorder, "plain", restore(recorder, "plain"))
