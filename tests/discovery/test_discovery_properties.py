"""Generated projects whose right answer is known from how they were made."""

import tempfile
from pathlib import Path
from textwrap import indent

from hypothesis import given, settings
from hypothesis import strategies as st
from support.trees import KERNEL, discover

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)

TRITON = [
    ("import triton", "triton.jit"),
    ("import triton as t", "t.jit(debug=True)"),
    ("from triton import jit", "jit"),
    ("from shim import tr", "tr.jit"),
]
OTHER = [("from numba import jit", "jit"), ("import jax as t", "t.jit")]
BLOCKS = ["{}", "if flag:\n{}", "try:\n{}\nfinally: pass", "with lock:\n{}"]

functions = st.fixed_dictionaries(
    {
        "spelling": st.sampled_from(TRITON + OTHER),
        "block": st.sampled_from(BLOCKS),
        "called": st.booleans(),
        "launched": st.booleans(),
    }
)
modules = st.dictionaries(st.sampled_from(["k", "k1", "_fwd", "核"]), functions, min_size=1)
savings = st.sampled_from([("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("gbk", "\r\n")])


@seeded
@given(st.dictionaries(st.sampled_from(["a", "b", "c"]), modules, min_size=1), savings)
def test_every_jit_function_is_found_and_judged(project, saving):
    encoding, newline = saving
    files, expected = {"shim.py": "import triton as tr"}, []
    for module, definitions in sorted(project.items()):
        text = f"# coding: {encoding.removesuffix('-sig')}\n"
        for name, made in definitions.items():
            header, decorator = made["spelling"]
            definition = f"@{decorator}\ndef {name}(x): ..."
            if made["block"] != "{}":
                definition = made["block"].format(indent(definition, "    "))
            text += f"{header}\n{definition}\n"
            if made["spelling"] in TRITON:
                line = text[: text.index(f"def {name}(")].count("\n") + 1
                inlined = made["called"] and not made["launched"]
                expected.append((f"{module}.py::{name}", line, inlined))
            user = f"import triton\nfrom {module} import {name} as f\n"
            user += "@triton.jit\ndef caller(): f()\n" * made["called"]
            files[f"users/{module}{name}.py"] = user + "def run(): f[1]()\n" * made["launched"]
        files[f"{module}.py"] = text.replace("\n", newline).encode(encoding)

    with tempfile.TemporaryDirectory() as root:
        found = discover(Path(root), files)

    assert not found.errors
    assert [(k.id, k.line, k.inlined) for k in found.kernels if k.name != "caller"] == expected


@seeded
@given(st.integers(0, len(KERNEL)), st.binary(max_size=6))
def test_a_damaged_file_never_costs_another_its_kernels(at, noise):
    damaged = KERNEL.encode()[:at] + noise + KERNEL.encode()[at:]
    with tempfile.TemporaryDirectory() as root:
        found = discover(Path(root), {"a.py": damaged, "b.py": "from a import *\n" + KERNEL})
    assert found.kernels[-1].id == "b.py::k"
    assert all(error.startswith("a.py:") for error in found.errors)
