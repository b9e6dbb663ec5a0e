import gc

import pytest
from support.trees import KERNEL, discover, write

from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.discovery.kernels import find_kernels
from pytest_triton_sim.discovery.sources import MAX_SOURCE_BYTES
from pytest_triton_sim.model import Kernel

SHIMS = {
    "pkg/__init__.py": "from .compat import *",
    "pkg/compat.py": "import triton as tr\nfrom triton import jit as device\nimport numba as nb",
    "pkg/closed.py": "from triton import jit\n__all__ = []",
    "pkg/not_triton.py": "def jit(f): return f",
    "pkg/wrap.py": """
        import triton
        def plain(f): return triton.jit(f)
        def tuned(*configs):
            def decorate(f): return triton.autotune(configs)(triton.jit(f))
            return decorate
        def checked(f):
            assert isinstance(f, triton.JITFunction)
            return f
    """,
}


def ids(found):
    return [kernel.id for kernel in found.kernels]


def decorated(root, header, decorator, body="tl.load(x)"):
    text = f"{header}\n@{decorator}\ndef k(x): {body}\n"
    return ids(discover(root, {**SHIMS, "pkg/op.py": text}))


@pytest.mark.parametrize(
    ("header", "decorator"),
    [
        ("import triton", "triton.jit"),
        ("import triton.language", "triton.jit(do_not_specialize=['n'])"),
        ("import triton as t", "t.jit"),
        ("import triton", "triton.runtime.jit"),
        ("from triton import jit", "jit"),
        ("from triton.runtime.jit import jit as compile", "compile()"),
        ("from triton import *", "jit"),
        ("import triton; jit = triton.jit", "jit"),
        ("import triton\nfast: object = triton.jit(debug=False)", "fast"),
        ("import triton\nfast = functools.partial(triton.jit, debug=False)", "fast"),
        ("import triton\njit = triton.jit if HAS else identity", "jit"),
        ("try: import triton as t\nexcept ImportError: t = None", "t.jit"),
        ("try: from triton import jit\nexcept ImportError:\n  def jit(f): return f", "jit"),
        ("from numba import jit\nfrom triton import jit", "jit"),
        ("def load():\n  global t\n  import triton as t", "t.jit"),
        ("t = pytest.importorskip('triton')", "t.jit"),
        ("triton = lazy_import(NAME)", "triton.jit"),
        ("from vllm.triton_utils import tl, triton", "triton.jit"),
        ("from uninstalled import triton as t", "t.jit"),
        ("from uninstalled import *", "triton.jit"),
        ("from uninstalled import jit, tl", "jit"),
        ("from triton.experimental import gluon", "gluon.jit"),
        ("from .compat import tr", "tr.jit"),
        ("from . import device", "device"),
        ("from pkg import *", "tr.jit"),
        ("import pkg.compat", "pkg.compat.tr.jit"),
        ("from .wrap import plain", "plain"),
        ("from . import wrap", "wrap.tuned(1, 2)"),
        ("import triton", "libentry()\n@tuner(configs=[])\n@triton.heuristics({})\n@triton.jit"),
        ("import triton", "triton.jit\n@functools.wraps(other)"),
    ],
)
def test_spellings_of_tritons_jit(tmp_path, header, decorator):
    assert decorated(tmp_path, header, decorator) == ["pkg/op.py::k"]


@pytest.mark.parametrize(
    ("header", "decorator"),
    [
        ("import numba", "numba.jit(nopython=True)"),
        ("import numba as triton", "triton.jit"),
        ("from numba import cuda", "cuda.jit"),
        ("from triton import jit\nfrom numba import jit", "jit"),
        ("from triton import *\nfrom jax import jit", "jit"),
        ("import cutlass.cute as cute", "cute.jit"),
        ("import tilelang", "tilelang.jit(out_idx=[1])"),
        ("import jax", "functools.partial(jax.jit, static_argnums=0)"),
        ("import torch", "torch.jit.script"),
        ("import triton", "triton.testing.perf_report([])"),
        ("from .compat import nb", "nb.jit"),
        ("from . import not_triton", "not_triton.jit"),
        ("from .closed import *", "jit"),
        ("from .wrap import checked", "checked"),
    ],
)
def test_other_decorators(tmp_path, header, decorator):
    assert decorated(tmp_path, "import triton.language as tl\n" + header, decorator) == []


def test_an_unknown_jit_needs_a_body_in_triton(tmp_path):
    assert decorated(tmp_path, "from uninstalled import jit", "jit", body="x + 1") == []


@pytest.mark.parametrize(
    "call",
    [
        "fast = triton.jit(k)",
        "k = triton.jit(debug=True)(k)",
        "k = triton.autotune([], key=[])(triton.jit(k))",
        "k = triton.JITFunction(k)",
        "def run(): triton.jit(k)[(1,)]()",
    ],
)
def test_jit_called_on_a_function(tmp_path, call):
    found = discover(tmp_path, {"a.py": f"import triton\ndef k(): ...\ndef other(): ...\n{call}"})
    assert found.kernels == (Kernel("a.py::k", "k", "a.py", 2),)


def test_nested_repeated_and_rebound_names(tmp_path):
    text = '''\
        import triton
        if NEW:
            @triton.jit
            def k(): ...
        else:
            @triton.jit(
                debug=True,
            )
            def k(): ...
        saved = k
        def k(): saved[(1,)]()
        class Op:
            @staticmethod
            @triton.jit
            def method(): ...
        def make():
            from triton import jit
            try:
                @jit
                def k(): ...
            finally: pass
        TEMPLATE = """
        @triton.jit
        def generated(): ...
        """
    '''
    found = discover(tmp_path, {"a.py": text})
    assert [(kernel.id, kernel.name, kernel.line) for kernel in found.kernels] == [
        ("a.py::k", "k", 4),
        ("a.py::k#2", "k", 9),
        ("a.py::method", "method", 15),
        ("a.py::k#3", "k", 20),
        ("a.py::TEMPLATE", "TEMPLATE", 22),
    ]


def test_long_chains_and_circular_aliases_end(tmp_path):
    chains = "x = " + " + ".join(["y"] * 900) + "\nif a: pass\n" + "elif a: pass\n" * 400
    files = {
        "a.py": "import b\nfrom b import *\njit = b.jit.x\n@jit\ndef f(): ...\n" + chains + KERNEL,
        "b.py": "import a\nfrom a import *\nif c: jit = a.jit.y\nelse: jit = a.jit.z",
    }
    assert ids(discover(tmp_path, files)) == ["a.py::k"]


def test_only_broken_operator_modules_are_errors(tmp_path):
    files = {
        "big.py": b"#" * MAX_SOURCE_BYTES + b"\nimport triton",
        "data.py": b"#" * MAX_SOURCE_BYTES + b"\n",
        "good.py": KERNEL,
        "old.py": "print 'jitter'",
        "ops/bad.py": KERNEL + "def f(:",
        "wide.py": KERNEL.encode("utf-16"),
    }
    found = discover(tmp_path, files)
    assert ids(found) == ["good.py::k"]
    assert [each.split()[0] for each in found.errors] == [
        "big.py:1:",
        "ops/bad.py:4:",
        "wide.py:1:",
    ]
    assert discover(tmp_path, {}, only="good.py").errors == ()


@pytest.mark.parametrize(("root", "given"), [("real", "link"), ("link", "real"), ("link", "link")])
def test_ids_do_not_depend_on_a_linked_root(tmp_path, root, given):
    write(tmp_path, {"real/算子 [1]/a.py": KERNEL})
    (tmp_path / "link").symlink_to("real")
    found = find_kernels([tmp_path / given / "算子 [1]/a.py"], Project(tmp_path / root))
    assert ids(found) == ["算子 [1]/a.py::k"]


def test_nothing_is_run_and_the_collector_is_back_on(tmp_path):
    assert ids(discover(tmp_path, {"a.py": "raise SystemExit\n" + KERNEL})) == ["a.py::k"]
    assert gc.isenabled()
