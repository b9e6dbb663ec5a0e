"""What `verified` rests on: every affordable variant, its coverage, its order and its excuses."""

import pytest
from support import needs
from support.project import SharedProject

pytestmark = needs.compiler

ROWS = """
@triton.jit
def {name}(X, Y, rows, n, FLAG: tl.constexpr):
    at = tl.arange(0, 64)
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        x = tl.load(X + row * n + at, mask=at < n, other=0.0)
        if FLAG:
            x = x {sign} 1
        if {is_late}:
            x += 1
        tl.store(Y + row * 64 + at, x)
"""
ROWS_TEST = """
@pytest.mark.parametrize(("rows", "n", "flag"), {variants})
def test_{test}(rows, n, flag):
    x, y = torch.randn(rows, n, device="npu"), torch.empty(rows, 64, device="npu")
    ops.{name}[(min(rows, 4),)](x, y, rows, n, flag)
    torch.testing.assert_close(y[:, :n], x + flag)
"""
HUGE = 2**20
#: By kernel: its variants, and what its largest case lacks.
COVERAGE = {
    "covered": ([(8, 64, False), (2, 60, True), (HUGE, 60, True)], None),
    "one_round": ([(4, 60, True), (HUGE, 60, True)], "in which the loop at ops.py:{for row} goes"),
    "other_branch": ([(8, 60, False), (HUGE, 60, True)], "with FLAG=True"),
    "no_later_rows": ([(8, 60, True), (HUGE, 60, True)], "that runs ops.py:{x += 1}"),
    "full_tiles": ([(8, 64, True), (HUGE, 60, True)], "in which the mask at ops.py:{x = tl.load}"),
}
OPS = """
@triton.jit
def tickets(Next, Y):
    tl.store(Y + tl.atomic_add(Next, 1), tl.program_id(0))

@triton.jit
def summed(X, Y):
    tl.atomic_add(Y, tl.load(X + tl.program_id(0)))

@triton.jit
def saturates(X, Y):
    tl.store(Y + tl.arange(0, 64), tl.load(X + tl.arange(0, 64)).to(tl.int8))

@triton.jit
def overflows(X, Y):
    tl.store(Y + tl.arange(0, 64), (tl.load(X + tl.arange(0, 64)) * 3).to(tl.int8))

@triton.jit
def counts(X, Y):
    tl.store(Y, tl.sum(tl.load(X + tl.arange(0, 64)) > 0).to(tl.int32))  # booleans

@triton.jit
def biased(X, Y):
    tl.store(Y, tl.sum(tl.load(X + tl.arange(0, 64)).to(tl.float32)) * 1.003)

@triton.jit
def mean_of(X, Y):
    tl.store(Y, -tl.sum(tl.load(X + tl.arange(0, 4096) * 2).to(tl.float32)) / 4096)

@triton.jit
def weight_gradient(X, DY, DW):
    at = tl.arange(0, 64)[:, None] * 128 + tl.arange(0, 128)[None, :]
    x, dy = tl.load(X + at).to(tl.float32), tl.load(DY + at).to(tl.float32)
    x -= tl.sum(x, 1)[:, None] / 128
    x /= tl.sqrt(tl.sum(x * x, 1) / 128 + 1e-5)[:, None]
    tl.store(DW + tl.arange(0, 128), tl.sum(x * dy, 0))

@triton.jit
def no_index(X, Y):
    tl.store(Y, tl.argmax(tl.load(X + tl.arange(0, 64)), 0) + 64)

@triton.jit
def through_table(Table, Y):
    row = tl.load(Table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    tl.store(Y + tl.program_id(0), tl.sum(tl.load(row + tl.arange(0, 64))))

@triton.jit
def to_fp8(X, Y):
    tl.store(Y + tl.arange(0, 64), tl.load(X + tl.arange(0, 64)).to(tl.float8e4nv))
"""
DOUBLE = """
@triton.jit
def {name}(X):
    tl.store(X + tl.arange(0, 64), tl.load(X + tl.arange(0, 64)) * {factor})
"""
#: By kernel: a check that wrong results pass too.
LENIENT = {
    "positive": "assert (x > 0).all()",
    "changed": "assert not x.equal(torch.ones(64))",
    "loose": "torch.testing.assert_close(x, torch.full((64,), 2.0), atol=100, rtol=0)",
    "overwritten": "torch.testing.assert_close(x.copy_(torch.ones(64)), torch.ones(64))",
    "twice": "ops.twice[(1,)](y := torch.ones(64).npu()); assert x.tolist() == y.tolist()",
}
DOUBLING = ("as_tensor", "by_default", "after_another", "upstream", "beside", "shared", "steering")
TESTS = """
EXPECTED = torch.zeros(64)

def test_tickets():
    y = torch.zeros(8, dtype=torch.int32).npu()
    ops.tickets[(8,)](torch.zeros(1, dtype=torch.int32).npu(), y)
    assert y.tolist() == list(range(8))

def test_summed():
    x, y = torch.arange(8.0).npu(), torch.zeros(1).npu()
    ops.summed[(8,)](x, y)
    assert y.item() == 28

@pytest.mark.parametrize("kernel", ["saturates", "overflows"])
def test_casts(kernel):
    x, y = torch.randn(64).npu() * 100, torch.empty(64, dtype=torch.int8).npu()
    {"saturates": ops.saturates, "overflows": ops.overflows}[kernel][(1,)](x, y)
    assert y.equal(x.clamp(-128, 127).to(torch.int8))

def test_counts():
    x, y = torch.randn(64).npu(), torch.empty(1, dtype=torch.int32).npu()
    ops.counts[(1,)](x, y)
    assert y.item() == (x > 0).sum()

def test_biased():
    x, y = (torch.rand(64, dtype=torch.bfloat16) * 3).npu(), torch.empty(1).npu()
    ops.biased[(1,)](x, y)
    torch.testing.assert_close(y, x.float().sum(0, keepdim=True))

def test_mean_of():
    x, y = (torch.rand(8192, 1) + 7.4).half().npu(), torch.empty(1).npu()
    ops.mean_of[(1,)](x, y)
    loss = torch.nn.functional.nll_loss(x, torch.tensor([0, -100] * 4096).npu())
    torch.testing.assert_close(y[0], loss.float(), rtol=1e-3, atol=0)

def test_weight_gradient():
    x, dy = torch.randn(2, 64, 128, dtype=torch.bfloat16).npu()
    norm, dw = torch.nn.LayerNorm(128).bfloat16().npu(), torch.empty_like(x[0])
    ops.weight_gradient[(1,)](x, dy, dw)
    norm(x).backward(dy)
    assert torch.allclose(dw, norm.weight.grad, atol=2e-2, rtol=2e-2)

def test_no_index():
    x, y = torch.randn(64).npu(), torch.empty(1, dtype=torch.int32).npu()
    ops.no_index[(1,)](x, y)
    assert x[y.item()] == x.max()

def test_through_table():
    rows, y = [torch.randn(64).npu() for _ in range(3)], torch.empty(3).npu()
    ops.through_table[(3,)](torch.tensor([row.data_ptr() for row in rows]).npu(), y)
    torch.testing.assert_close(y, torch.stack(rows).sum(1))

def test_to_fp8():
    x, y = torch.randn(64).npu(), torch.empty(64, dtype=torch.float8_e4m3fn, device="npu")
    ops.to_fp8[(1,)](x, y)
    assert y.float().equal(x.to(torch.float8_e4m3fn).float())

def test_as_tensor():
    host = torch.randn(64).numpy()
    ops.as_tensor[(1,)](x := torch.as_tensor(host, device="npu"))
    torch.testing.assert_close(x.cpu(), 2 * torch.from_numpy(host))

def test_by_default():
    with torch.device("npu"):
        x = torch.randn(64)
    before = x.cpu()
    ops.by_default[(1,)](x)
    torch.testing.assert_close(x.cpu(), 2 * before)

def test_that_leaves_a_reference():
    EXPECTED.fill_(2)

def test_after_another():
    ops.after_another[(1,)](x := torch.ones(64).npu())
    torch.testing.assert_close(x.cpu(), EXPECTED)

def test_nan():
    ops.not_a_number[(1,)](x := torch.ones(64).npu())
    if (x - torch.full((64,), 2.0)).abs().max() > 1e-3:
        raise ValueError("wrong")

def test_steering():
    ops.steering[(1,)](x := torch.ones(64).npu())
    if x.max() > 2.5:
        pytest.skip("too large")
    assert (x > 0).all()

def test_both_sides():
    ops.shared[(1,)](x := torch.ones(64).npu())
    ops.one_side[(1,)](y := x.clone())
    torch.testing.assert_close(y, x * 2)

def test_three_kernels():
    x, other = torch.ones(64).npu(), torch.ones(64).npu()
    ops.beside[(1,)](other)
    ops.upstream[(1,)](x)
    torch.testing.assert_close(x, torch.full((64,), 2.0))
    ops.downstream[(1,)](x)
    torch.testing.assert_close(x, torch.full((64,), 4.0))
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    kernels = [
        ROWS.format(name=x, sign="+", is_late="row > 99" * (x == "no_later_rows") or 0)
        for x in COVERAGE
    ]
    kernels += (
        ROWS.format(name=name, sign="-", is_late=0) for name in ("in_a_variant", "in_a_far_test")
    )
    kernels += (DOUBLE.format(name=name, factor=2) for name in (*DOUBLING, *LENIENT))
    wrong = {"downstream": 3, "one_side": 3, "not_a_number": "float('nan')"}
    project.ops(*kernels, OPS, *(DOUBLE.format(name=x, factor=n) for x, n in wrong.items()))
    tests = [ROWS_TEST.format(name=x, test=x, variants=COVERAGE[x][0]) for x in COVERAGE]
    variants = [(2, 8, False), (4, 16, False), (8, 32, True), (16, 64, False)]
    tests.append(ROWS_TEST.format(name="in_a_variant", test="in_a_variant", variants=variants))
    for number in range(5):
        variants = [(8, 8 + number, number == 4)]
        tests.append(ROWS_TEST.format(name="in_a_far_test", test=number, variants=variants))
    for name, check in LENIENT.items():
        launch = f"ops.{name}[(1,)](x := torch.ones(64).npu())"
        tests.append(f"def test_{name}():\n    {launch}\n    {check}")
    project.tests("import ops", *tests, TESTS)
    return project


@pytest.fixture(scope="module")
def verdict(project):
    result = project.run("--triton-sim-verify")

    def verdict(name):
        case = result.cases(name)[0]
        return case["verified"], case["verification"]["reason"]

    return verdict


@pytest.mark.parametrize("name", COVERAGE)
def test_the_small_variants_must_do_what_the_large_case_does(project, verdict, name):
    (verified, reason), lack = verdict(name), COVERAGE[name][1]
    if lack is None:
        assert (verified, reason) == (True, "")
        return
    if "{" not in lack:
        assert (verified, f"add a small one {lack}" in reason) == (None, True)
        return
    before, text, after = lack.replace("}", "{").split("{")
    lines = (project.path / "ops.py").read_text().splitlines()
    start = project.line_of(f"def {name}(")
    line = next(n for n, each in enumerate(lines, 1) if n > start and text in each)
    assert verified is None
    assert f"add a small one {before}{line}{after}" in reason


@pytest.mark.parametrize(
    ("name", "expected", "words"),
    [
        ("in_a_variant", False, "not close"),
        ("in_a_far_test", False, "not close"),
        ("tickets", False, "with its programs in reverse order"),
        ("summed", True, ""),
        ("saturates", None, "It passes if the cast saturates"),
        ("overflows", False, "assert y.equal"),
        ("counts", False, ".to(tl.int32) before the sum"),
        ("biased", False, "not close"),
        ("mean_of", True, ""),
        ("weight_gradient", True, ""),
        ("no_index", False, "IndexError"),
        ("through_table", True, ""),
        ("to_fp8", True, ""),
        ("as_tensor", True, ""),
        ("by_default", True, ""),
        ("after_another", True, ""),
        *((name, None, "pass even if its results are") for name in LENIENT),
        ("steering", None, "a run with wrong results, to see whether its assertions notice"),
        ("not_a_number", None, "no assertion compares"),
        ("one_side", False, "not close"),
        ("shared", None, "fails on another kernel's results"),
        ("downstream", False, "not close"),
        ("upstream", None, "fails on another kernel's results"),
        ("beside", None, "fails on another kernel's results"),
    ],
)
def test_a_verdict_and_its_reason(verdict, name, expected, words):
    verified, reason = verdict(name)
    assert verified is expected, reason
    assert words in reason


def test_a_sum_of_booleans_is_named_by_its_line(project, verdict):
    assert verdict("counts")[1].startswith(f"ops.py:{project.line_of('# booleans')}: tl.sum")


def test_a_comparison_that_runs_out_of_memory_is_no_mismatch(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    project.ops(DOUBLE.format(name="double", factor=2))
    project.tests("""
        import ops
        def test_double():
            x = torch.zeros(2**25, device="npu")
            ops.double[(1,)](x)
            torch.testing.assert_close(x, x * 2)
    """)
    result = project.run("--triton-sim-verify", "--triton-sim-driver-memory=0.4")
    assert (result.ret, result.case("double")["verified"]) == (0, None)
    assert "too much work" in result.case("double")["verification"]["reason"]


def test_a_widened_test_finds_a_kernel_wrong_only_if_it_follows_its_size(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    factors = {"short": 2, "wrong_when_long": 3, "right_when_long": 2}
    project.ops(
        *(DOUBLE.format(name=name, factor=factor) for name, factor in factors.items()),
        "def wrong(x): (short if len(x) < 3000 else wrong_when_long)[(1,)](x)",
        "def right(x): (short if len(x) < 3000 else right_when_long)[(1,)](x)",
    )
    project.tests("""
        import ops

        @pytest.mark.parametrize("n", [64])
        def test_wrong(n):
            ops.wrong(x := torch.ones(n).npu())
            assert x.sum() == n + 64

        @pytest.mark.parametrize("n", [64])
        def test_right(n):
            ops.right(x := torch.ones(n).npu())
            assert x.sum() == 128
    """)
    result = project.run("--triton-sim-verify", "-k", "when_long")
    assert result.failures.keys() == {"wrong_when_long"}
    why = result.case("right_when_long")["verification"]["reason"]
    assert "at a size that the test does not have" in why


def test_a_hazard_counts_in_a_test_that_is_recorded_only_to_verify(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    project.ops("""
        @triton.jit
        def add_up(X, Y, step):
            total = Y + tl.program_id(0) * step
            tl.store(total, tl.load(total) + tl.load(X + tl.program_id(0)))
    """)
    test = """
        import ops
        def test_add_up():
            x, y = torch.ones(128).npu(), torch.zeros(128).npu()
            ops.add_up[(128,)](x, y, {step})
            assert y.sum() == 128
    """
    for name, step in {"a": 1, "b": 1, "c": 1, "last": 0}.items():
        project.tests(test.format(step=step), name=f"test_{name}.py")
    assert project.run().ret == 0, "its first file is enough for an estimate"
    result = project.run("--triton-sim-verify")
    assert result.failures.keys() == {"add_up"}
    assert not any(case["verified"] for case in result.cases("add_up"))
