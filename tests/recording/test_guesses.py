"""A recorded launch is the true one, or it is unreliable and names the line."""

import importlib.util
import shutil
import subprocess
import sysconfig
import textwrap
from pathlib import Path

import pytest
from support import needs
from support.project import SharedProject, scale
from support.recorder import Recorder

pytestmark = needs.compiler


@pytest.fixture(scope="module")
def recorder(tmp_path_factory):
    with Recorder(SharedProject(tmp_path_factory), timeout=60) as recorder:
        yield recorder


@pytest.fixture
def project(recorder):
    """The shared project. A test replaces its `ops.py` and `test_ops.py`."""
    return recorder.project


#: Each launches its kernel after `first`, whose results the stand-in skips.
UNRELIABLE = {
    "routed": "ops.routed(torch.ones(1 + len(ops.first(x).nonzero())))",
    "saved": "torch.save(ops.first(x), 'y'); ops.saved(torch.ones(1 + int(torch.load('y')[0])))",
    "again": "ops.again(x); ops.again(x[: 64 - int(ops.first(x)[0])])",
    "remembered": "ops.remembered(torch.ones(count()))",
    "benched": "ops.benched(x if triton.testing.do_bench(lambda: ops.first(x)) > 2 else x[:8])",
    "timer": "ops.timer(x if timeit.timeit(lambda: ops.first(x), number=1) > 9 else x[:8])",
    "timed": "t = time.time(); ops.first(x); ops.timed(x if time.time() - t > 9 else x[:8])",
}
RELIABLE = {
    "checked": "torch.testing.assert_close(ops.first(x), 2 * x); ops.checked(x)",
    "helped": "checks.within(ops.first(x), 2 * x); ops.helped(x)",
    "earlier": "n = int(ops.first(x).sum())\n    ops.earlier(x)\n    torch.manual_seed(n)",
    "clocked": "t = time.time(); ops.first(x); print(time.time() - t); ops.clocked(x)",
    "converging": "while ops.converging(x).max() > 9: pass",
    "snapshot": "torch.save(ops.snapshot(x), 'golden.pt')",
    "copied": "y = x.cpu(); x.npu().add_(1); ops.copied(torch.ones(int(y.sum())))",
}
CHECKS = """
    def distance(a, b):
        return (a - b).abs().max().item()

    def within(a, b):
        assert distance(a, b) < 1e-3
"""
START = """
    import functools, time, timeit, triton, checks, ops

    @functools.cache
    def count():
        return 8 + int(ops.first(torch.ones(8)).sum())

    def test_warming_up():
        count() or ops.remembered
"""


def test_only_launches_that_a_guess_may_have_decided_are_unreliable(project, recorder):
    bodies = UNRELIABLE | RELIABLE
    project.ops(*map(scale, ["first", *bodies]))
    project.write("checks.py", CHECKS)
    project.tests(
        textwrap.dedent(START),
        *(
            f"def test_{name}():\n    x = torch.ones(64, device='npu')\n    {body}"
            for name, body in bodies.items()
        ),
    )
    recorded = recorder.record()
    assert recorded.failures == {}
    for name in RELIABLE:
        assert (recorded.last(name).doubts, recorded.shape(name)) == ((), [64]), name
    for name, body in UNRELIABLE.items():
        read = "return 8 + int(" if name == "remembered" else body
        launch, line = recorded.last(name), project.line_of(read, "test_ops.py")
        assert (launch.name, launch.reliable) == (f"_{name}", False)
        assert (Path(launch.guess.file).name, launch.guess.line) == ("test_ops.py", line), name
    assert recorded.run("again").recorded[0].reliable
    assert recorded.run("snapshot").ending.deciding_guess is None
    rounds = recorded.run("converging").ending.deciding_guess
    assert rounds.line == project.line_of("while", "test_ops.py")


GENERATORS = {
    "numpy_new": "np.random.default_rng().integers(9999)",
    "numpy_old": "np.random.RandomState().randint(9999)",
    "numpy_again": "np.random.seed() or np.random.randint(9999)",
    "python": "random.Random().randrange(9999)",
    "python_again": "random.seed() or random.randrange(9999)",
    "system": "secrets.randbelow(9999)",
    "bytes": "int.from_bytes(os.urandom(2), 'big')",
    "torch_again": "torch.seed() and torch.randint(9999, ())",
    "torch_own": "torch.Generator('npu').seed() % 9999",
    "forked": "multiprocessing.Pool(1).apply(eval, ['__import__(\"random\").randrange(9999)'])",
    "clock": "torch.manual_seed(int(time.time() * 1000)) and torch.randint(9999, ())",
    "fine_clock": "np.random.default_rng(time.time_ns()).integers(9999)",
    "conftest": "conftest.DRAWN",
}


def test_generators_without_a_seed_give_the_same_launch_in_each_run(project, recorder):
    project.ops(scale(), name="drawing/ops.py")
    project.write("drawing/conftest.py", "import random\nDRAWN = random.randrange(9999)")
    draws = ", ".join(f"int({code})" for code in GENERATORS.values())
    project.tests(
        f"""
        import multiprocessing, os, random, secrets, tempfile, time, numpy as np, conftest, ops

        def test_scale():
            print([{draws}], file=open("NOTES/drawn", "a"), flush=True)
            print(tempfile.mktemp(), secrets.token_hex(), file=open("NOTES/names", "a"), flush=True)
            ops.scale(torch.ones(8))
    """,
        name="drawing/test_ops.py",
    )
    with Recorder(project) as next_session:
        for each in (recorder, next_session):
            assert each.record("drawing/test_ops.py").last("scale").reliable
    first, second = (project.notes / "drawn").read_text().splitlines()
    assert first == second
    assert len(set((project.notes / "names").read_text().split())) == 4


def test_a_clock_that_also_ends_a_loop_keeps_running(project, recorder):
    project.ops(scale())
    project.tests("""
        import time, ops

        def test_for_a_while():
            seed, end = 0, time.time() + 0.3
            while time.time() <= end:
                torch.manual_seed(seed := seed + 1)
            ops.scale(torch.ones(8))
    """)
    assert recorder.record().shape("for_a_while") == [8]


#: Takes a tensor's bytes as a C++ extension does. torch's headers would take a minute to compile.
EXTENSION = """
#include <Python.h>
extern PyObject *THPVariableClass;
static PyObject *first(PyObject *self, PyObject *tensor) {
    PyObject *base = PyObject_GetAttrString(THPVariableClass, "__base__");
    return PyFloat_FromDouble(*(float *)PyLong_AsVoidPtr(
        PyObject_CallMethod(base, "data_ptr", "O", tensor)));
}
static PyMethodDef methods[] = {{"first", first, METH_O}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "native", 0, -1, methods};
PyMODINIT_FUNC PyInit_native(void) { return PyModule_Create(&module); }
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_an_extension_of_torch_gets_true_bytes_or_puts_launches_in_doubt(project, recorder):
    include = sysconfig.get_path("include")
    library = Path(importlib.util.find_spec("torch").origin).with_name("lib")
    source = project.write("native.c", EXTENSION)
    flags = ("-shared", "-fPIC", f"-I{include}", f"-L{library}", "-ltorch_python")
    subprocess.run(["cc", source, *flags, "-o", project.path / "native.so"], check=True)
    project.ops(scale("a"), scale("b"))
    project.tests("""
        import native, ops
        def test_a(): ops.a(torch.ones(1 + int(native.first(torch.full([2**20], 99.0)))))
        def test_b(): ops.b(torch.ones(1 + int(native.first(ops.b(torch.ones(8))))).expand(9, -1))
    """)
    recorded = recorder.record()
    assert (recorded.shape("a"), recorded.last("a").reliable) == ([100], True)
    assert [launch.reliable for launch in recorded.run("b").recorded] == [True, False]


def test_a_guessed_float_can_be_divided_by_and_ends_a_loop_on_an_error(project, recorder):
    project.ops(scale("a"), scale("b"))
    project.tests("""
        import ops

        def test_it():
            total = (ops.a(torch.ones(8)) * 0).sum().item()
            while total > 1e-9:
                pass
            ops.b(torch.ones(8) * (1 / total))
    """)
    recorded = recorder.record()
    assert recorded.failures == {}
    assert [each.name for each in recorded.run("it").recorded] == ["_a", "_b"]
