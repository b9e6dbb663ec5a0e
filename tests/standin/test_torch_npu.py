"""The stand-in answers as torch_npu does, or the case says that it did not."""

from support import needs
from support.project import scale

pytestmark = needs.compiler

SPREAD = """
@triton.jit
def {0}(X):
    tl.store(X + tl.program_id(0), 1.0)

def test_{0}():
    try:
        cores = {1}
    except Exception:
        cores = 7
    {0}[(cores,)](torch.ones(64).npu())
"""
ASKED = {
    "lacking": "torch.npu.get_core_count()",
    "limited": "torch_npu.npu.npu_config.get_device_limit(0)['vector_core_num']",
    "native": "torch_npu._C._npu_get_core_count()",
    "operator": "torch.ops.npu.core_count()",
    "others": (
        "torch.npu.ExternalEvent().record() and torch.accelerator.synchronize() or "
        "torch.accelerator.device_count() + torch.npu.memory_stats()['allocated_bytes.all.peak']"
    ),
}


def test_questions_about_the_device(project):
    project.ops(*(SPREAD.format(*each) for each in ASKED.items()), name="test_ops.py")
    result = project.run("--triton-sim-soc=Ascend910B3")
    seen = {
        name: (case["grid"][0], [note.split(",")[0] for note in case["notes"] if "lacks" in note])
        for name in ASKED
        for case in [result.case(name)]
    }
    assert seen == {
        "lacking": (7, ["its driver asked for torch.npu.get_core_count"]),
        "limited": (40, []),
        "native": (7, ["its driver asked for torch_npu._C._npu_get_core_count"]),
        "operator": (7, ["its driver asked for torch.ops.npu.core_count"]),
        "others": (1, []),
    }


def test_native_operators_give_shapes_and_no_values(project):
    project.ops(
        scale("normed"),
        """
        @triton.jit
        def routed(X, Experts):
            for i in range(tl.load(Experts)):
                tl.store(X + i, 1.0)

        def test_normed():
            x = torch.ones(5, 256, requires_grad=True).npu()
            y, rstd = torch_npu.npu_rms_norm(x, gamma=torch.ones(256).npu())
            y.sum().backward()
            normed(torch.ops.npu.npu_swiglu(x.grad * rstd))

        def test_routed():
            x = torch.ones(8, 16).npu()
            routed[(1,)](x, torch_npu.npu_moe_gating_top_k_softmax(x, k=2)[1])
        """,
    )
    result = project.run()
    assert result.case("_normed")["tensors"]["X"]["shape"] == [5, 128]
    routed = result.case("routed")
    assert (routed["tensors"]["Experts"]["shape"], routed["reliable"]) == ([8, 2], False)
