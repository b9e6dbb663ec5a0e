"""Kernels for any triton-ascend are recorded under the Triton that is installed.

`.ci/check-install` runs these under upstream Triton too.
"""

import pytest
from support import needs
from support.project import SharedProject

pytestmark = needs.compiler

EXTENSIONS = """
import triton.backends.ascend.runtime
import triton.language.extra.cann.extension as al
from triton.backends import backends
from triton.language.extra.cann.extension import extract_slice, scope
from triton.language.extra.cann.libdevice import tanh
from triton.runtime.libentry import libentry

assert sum(each.driver.is_active() for each in backends.values()) == 1
get_element = getattr(al, "get_element", None) or tl.get_element

@triton.jit
def count(Lengths, Total):
    lengths = tl.load(Lengths + tl.arange(0, 6), care_padding=False)
    tl.store(Total, get_element(lengths, (1,)) + tl.sum(extract_slice(lengths, (3,), (3,), (1,))))

@libentry()
@triton.autotune([triton.Config({"N": 96}, multibuffer=False)], ["other"], auto_profile_dir=None)
@triton.jit
def smooth(X, N: tl.constexpr):
    at = tl.program_id(0) * N + tl.arange(0, N)
    x = tl.load(X + at)
    al.compile_hint(x, "any")
    tl.store(X + at, tanh(x))

if __name__ == "__main__":
    total = torch.zeros(1, dtype=torch.int32, device="npu")
    count[(1,)](torch.arange(6, dtype=torch.int32, device="npu"), total)
    smooth[(total.item(),)](torch.ones(13 * 96, device="npu"))
"""
#: For each kernel: its line that fails, and the feature that the reason names, if it is no mistake.
LINES = {
    "scoped": ('with al.scope(core_mode="vector"): x += 1', "`with al.scope`"),
    "sided": ("x += al.sub_vec_id()", "extension.sub_vec_id"),
    "imported": ("x += sub_vec_num()", "extension.sub_vec_num"),
    "tupled": ("x += pair[0]", "tuples as arguments, such as pair"),
    "later": ("x += tl.reduce_or(x.to(tl.int32), 0)", "tl.reduce_or"),
    "keyword": ("x += tl.sum(x, dtype=tl.float32)", "sum(dtype=...)"),
    "chained": ("x += N > 0 and N > 1 and N > 2", "chains of `and` or `or`"),
    "described": (
        "d = tl.make_tensor_descriptor(X, [N], [1], [N]); d.store([0], d.load([0]) * 2)",
        "tl.make_tensor_descriptor",
    ),
    "indexed": ("both = (x, x); x += both[N - 63]", "indexing a tuple by a constexpr"),
    "not_a_tuple": ("x += x[N - 63]", None),
    "misspelt": ("x += tl.summ(x)", None),
    "misspelt_extension": ("x += al.sub_vector_id()", None),
    "wrong_keyword": ("x += tl.sum(x, axes=0)", None),
}
IN_NO_RELEASE = ("tupled", "later", "keyword", "chained", "indexed")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    project.ops(EXTENSIONS, name="extensions.py")
    project.ops(
        "import triton.language.extra.cann.extension as al",
        "from triton.language.extra.cann.extension import sub_vec_num",
        *(
            f"@triton.jit\ndef {name}(X, pair, N: tl.constexpr):\n"
            f"    x = tl.load(X + tl.arange(0, N))\n    {line}\n"
            "    tl.store(X + tl.arange(0, N), x)\n"
            for name, (line, _) in LINES.items()
        ),
        *(
            f"{name}[(1,)](torch.ones(64).npu(), {(2, 3) if name == 'tupled' else 2}, 64)"
            for name in LINES
        ),
    )
    return project


@pytest.fixture(scope="module")
def result(project):
    return project.run("extensions.py", "ops.py")


def test_ascends_extensions(result):
    assert [result.statuses[name] for name in ("count", "smooth")] == ["estimated"] * 2
    smooth = result.case("smooth")
    assert (smooth["grid"], smooth["constexprs"]) == ([1 + 3 + 4 + 5, 1, 1], {"N": 96})


def test_only_what_the_release_has_is_a_tool_limit(project, result):
    for name, (line, feature) in LINES.items():
        reason, place = result.row(name)["reason"], f"ops.py:{project.line_of(line)}: "
        if name in IN_NO_RELEASE:
            assert f"compiling: {place}triton-ascend 3.2.2 does not take {feature}" in reason
        elif feature:
            lacks = f"triton-ascend 3.2.0, the offline front end, lacks {feature}"
            assert f"tool limit: {place}{lacks}" in reason
        else:
            assert reason.startswith(f"failed: compiling: {place}")
    assert "4 kernels, as they met a limit of the offline tools" in result.text
