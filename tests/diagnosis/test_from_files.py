"""From a user's files to findings, on the real compiler."""

from support import needs
from support.project import driver, scale

pytestmark = needs.compiler


def test_elementwise_gather_and_integer_arithmetic(project):
    project.write(
        "helpers.py",
        """
        import triton
        import triton.language as tl

        @triton.jit
        def mix(a, b):
            return a * b + a
        """,
    )
    template = """
        @triton.jit
        def _{0}(A, B, Out):
            offsets = tl.arange(0, 1024)
            tl.store(Out + offsets, helpers.mix(tl.load(A + offsets), tl.load(B + offsets)))

        def {0}(x):
            x = x.to(torch.{0})
            _{0}[(1,)](x, x.clone(), torch.empty_like(x))
    """
    project.ops(
        "import helpers",
        scale(),
        template.format("int64"),
        template.format("float32"),
        """
        @triton.jit
        def _gather(Table, Index, Out):
            offsets = tl.arange(0, 1024)
            index = tl.load(Index + offsets)
            values = tl.load(Table + index)
            tl.store(Out + offsets, values)

        def gather(x):
            _gather[(1,)](x, torch.randperm(1024, dtype=torch.int32).npu(), torch.empty_like(x))
        """,
    )
    project.tests(driver("int64", "float32", "gather", size=1024), driver("scale", size=1000))
    result = project.run()

    assert result.ret == 0
    assert result.statuses["mix"] == "inlined"
    assert "scalar-lowering" not in result.rules("_scale")
    work = result.case("_scale")["work"]
    assert (work["bytes_read"], work["bytes_written"]) == (4000, 4000)
    assert "scalar-lowering" not in result.rules("_float32")
    for kernel, file, text in (("_int64", "helpers.py", "a * b"), ("_gather", "ops.py", "+ index")):
        finding = result.case(kernel)["findings"][0]
        assert finding["rule"] == "scalar-lowering"
        assert (finding["file"], finding["line"]) == (file, project.line_of(text, file))
        assert finding["text"] in result.text
    assert all(
        len(line) <= 100
        for line in result.pytest.outlines
        if "rootdir" not in line and "plugins" not in line
    )


def test_matmul_counts_its_macs_and_waits_for_nothing(project):
    project.ops("""
        @triton.jit
        def _matmul(A, B, C, N, K, T: tl.constexpr):
            rows = tl.program_id(0) * T + tl.arange(0, T)
            columns = tl.program_id(1) * T + tl.arange(0, T)
            total = tl.zeros((T, T), tl.float32)
            for start in range(0, K, T):
                inner = start + tl.arange(0, T)
                a = tl.load(A + rows[:, None] * K + inner[None, :])
                total += tl.dot(a, tl.load(B + inner[:, None] * N + columns[None, :]))
            tl.store(C + rows[:, None] * N + columns[None, :], total)

        def matmul(a, b):
            (M, K), N = a.shape, b.shape[1]
            _matmul[(M // 64, N // 64)](a, b, torch.empty(M, N, device=a.device), N, K, 64)
    """)
    project.tests("""
        from ops import matmul
        def test_matmul():
            matmul(torch.randn(128, 256).half().npu(), torch.randn(256, 192).half().npu())
    """)
    result = project.run()
    assert result.case("_matmul")["work"]["macs"] == 128 * 192 * 256
    assert "cube-waits-for-vector" not in result.rules("_matmul")
