"""A driver's calls of operators have their launches and torch's steps, and none of the test's."""

import random
import textwrap

import pytest
from support import needs
from support.project import SharedProject, scale
from support.recorder import Recorder

pytestmark = needs.compiler

OPERATORS = """
import functools

def staged(x):
    wide = x.float().view(-1)
    return scale(wide).half()

def contiguous(function):
    @functools.wraps(function)
    def wrapper(x):
        return function(x.contiguous())
    return wrapper

@contiguous
def guarded(x):
    return scale(x)

def both(x):
    middle = scale(x)
    return {"middle": [middle], "last": scale(middle)}

class Slots:
    __slots__ = ("middle", "last")

def in_slots(x):
    result = Slots()
    result.middle = scale(x)
    result.last = scale(result.middle)
    return result

def in_a_closure(x):
    middle = scale(x)
    return scale(middle), lambda: middle

def read_as_item(x):
    middle = scale(x)
    return scale(middle), middle[0].item()

def read_as_list(x):
    middle = scale(x)
    return scale(middle), middle[:2].tolist()

def chain(x):
    middle = scale(x)
    return scale(middle)

class Holding(torch.nn.Module):
    def forward(self, x):
        self.middle = scale(x)
        return scale(self.middle)

class Scale(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        middle = scale(x)
        context.save_for_backward(middle)
        return scale(middle)

    @staticmethod
    def backward(context, gradient):
        return scale(gradient * context.saved_tensors[0])

class Wide(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return scale(x)

    @staticmethod
    def backward(context, gradient):
        return scale(gradient.float())

def differentiable(x):
    return Scale.apply(x.float()).exp()

def with_host_work(x):
    lengths = torch.arange(8).cumsum(0).npu()
    return scale(x)[: len(lengths)]

def by_the_host(x):
    return scale(x.cpu().exp().npu())

def native(x):
    return scale(torch_npu.npu_gelu(x))

def counting(x):
    return scale(x).sum().item()

def failing(x):
    scale(x.abs())
    raise ValueError

def endless(x):
    for _ in range(2100):
        x = x.abs().neg()
    return scale(x)

def in_place(x, out):
    _scale[(2,)](x.abs(), out, x.numel(), BLOCK=128)

def with_activation(x, activation):
    return scale(activation(scale(x)))

@triton.jit
def _square(X, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(X + at, tl.load(X + at) * tl.load(X + at))

def squared(x):
    _square[(1,)](y := scale(x), len(x))
    return y

def squared_in_torch(x):
    return scale(x).square()

def reference(x):
    return x.sin() * 2
"""
#: Helpers of tests that lie in the library's own package.
HELPERS = """
import ops

def check(x):
    result = ops.staged(x)
    torch.testing.assert_close(result, x.sin() * 2)
    return result

def measure_error(x):
    return (ops.staged(x) - x.sin()).abs().max().item()

def relative_error(x):
    expected = x.sin()
    return (ops.staged(x) - expected).norm() / expected.norm()

def with_reference(x):
    return ops.staged(x), x.sin()

def loss(x, target):
    return (ops.staged(x) - target.log()).pow(2).mean()

def on_random_inputs(size):
    return ops.staged(torch.randn(size, device="npu").sin().half())

def apply(function, x):
    return function(x)
"""
TESTS = """
import helpers, ops

def half(size=256):
    return torch.randn(size, device="npu").half()

def test_staged():
    ops.staged(half().sin()).cos()

def test_guarded():
    ops.guarded(half().view(16, 16).t())

def test_both():
    ops.both(half())

def test_slots():
    ops.in_slots(half())

def test_closure():
    ops.in_a_closure(half())

def test_item():
    ops.read_as_item(half())

def test_list():
    ops.read_as_list(half())

def test_chain():
    x = half()
    for _ in range(5):
        ops.chain(x)
    ops.chain(half(512))

def test_holding():
    module = ops.Holding()
    module(half()).sum()

def test_saved_without_gradient():
    ops.Scale.apply(half())

def test_backward():
    x = half().requires_grad_()
    loss = (ops.differentiable(x.sin()).cos() * 3).sum()
    loss.backward(retain_graph=True)
    loss.backward()
    ops.reference(x).sum().backward()

def test_wide_gradient():
    ops.Wide.apply(half().requires_grad_()).sum().backward()

def test_poisoned(monkeypatch):
    empty_like = torch.empty_like
    monkeypatch.setattr(torch, "empty_like", lambda x: empty_like(x).fill_(7))
    ops.chain(half())
    ops.Scale.apply(half().requires_grad_()).sum().backward()

def test_activation():
    ops.with_activation(half().requires_grad_(), lambda x: x.sin())

def test_reference_with_a_kernel():
    x = half()
    torch.testing.assert_close(ops.squared(x), ops.squared_in_torch(x.clone()))

def test_host():
    ops.with_host_work(half())
    ops.by_the_host(half(2**17))

def test_native():
    ops.native(half())

def test_counting():
    ops.counting(half())

def test_failing():
    try:
        ops.failing(half())
    except ValueError:
        pass

def test_endless():
    ops.endless(half())

def test_in_place():
    ops.in_place(half(), half())

def test_direct():
    ops._scale[(2,)](half(), half(), 256, BLOCK=128)

def test_check():
    helpers.check(half())

def test_measure_error():
    helpers.measure_error(half())

def test_relative_error():
    helpers.relative_error(half())

def test_with_reference():
    torch.testing.assert_close(*helpers.with_reference(half()))

def test_loss():
    helpers.loss(half(), half())

def test_random_inputs():
    helpers.on_random_inputs(256)

def test_callback():
    helpers.apply(lambda x: compare(x), half())

def compare(x):
    return ops.staged(x) - x.sin()
"""
#: As in a tutorial: the kernel, its operator and its test share a file.
BESIDE = """
def staged(x):
    return scale(x.float()).half()

def run_both(x):
    return staged(x), x.sin()

def test_beside():
    run_both(torch.randn(256, device="npu").half())
"""


@pytest.fixture(scope="module")
def recorder(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    project.ops(scale(), OPERATORS)
    project.ops(HELPERS, name="helpers.py")
    project.tests(TESTS)
    with Recorder(project, cached=True) as recorder:
        yield recorder


@pytest.fixture(scope="module")
def recorded(recorder):
    recorded = recorder.record()
    assert not recorded.failures
    return recorded


def names(call, backward=False):
    actions = [each for each in call.actions if each.is_backward == backward]
    return ["launch" if each.kind == "launch" else each.name for each in actions]


def only_call(recorded, test):
    (call,) = recorded.run(test).trace.calls
    return call


def test_casts_are_steps_with_their_lines_and_views_are_free(recorder, recorded):
    call = only_call(recorded, "staged")
    assert (call.function, names(call)) == ("staged", ["cast", "launch", "cast"])
    widening, launch, narrowing = call.actions
    assert widening.line == recorder.project.line_of("wide = x.float()")
    assert narrowing.text == "return scale(wide).half()"
    assert [(use.storage, use.size, use.writes) for use in widening.uses] == [
        (0, 512, False),
        (1, 1024, True),
    ]
    assert [(use.parameter, use.storage) for use in launch.uses] == [("X", 1), ("Y", 2)]
    assert (call.given, call.kept, call.names[1]) == ((0,), (3,), "wide")


def test_autograds_cast_of_a_gradient_has_the_line_that_made_the_gradient(recorded):
    *_, launch, cast = only_call(recorded, "wide_gradient").actions
    assert (cast.kind, cast.file, cast.line) == ("cast", launch.file, launch.line)
    assert cast.is_backward


def test_a_loss_against_a_target_is_an_operator(recorded):
    assert only_call(recorded, "loss").function == "loss"


def test_a_tests_patch_of_torch_changes_nothing(recorded):
    chain, function = recorded.run("poisoned").trace.calls
    plain = recorded.run("chain").trace.calls[0]
    assert (chain.actions, chain.given, chain.kept) == (plain.actions, plain.given, plain.kept)
    assert (names(function), names(function, True)) == (["launch"] * 2, ["mul", "launch"])


def test_a_tests_callback_is_no_step_but_needs_its_input(recorded):
    call = only_call(recorded, "activation")
    assert [each.kind for each in call.actions] == ["launch", "launch"]
    assert call.actions[0].uses[1].storage in call.kept


def test_a_reference_that_borrows_a_kernel_is_no_operator(recorded):
    assert only_call(recorded, "reference_with_a_kernel").function == "squared"


def test_a_decorators_work_counts_but_its_wrapper_names_nothing(recorded):
    call = only_call(recorded, "guarded")
    assert (call.function, [x.kind for x in call.actions]) == ("guarded", ["transpose", "launch"])


@pytest.mark.parametrize(
    "test", ["both", "holding", "saved_without_gradient", "slots", "closure", "item", "list"]
)
def test_a_tensor_that_is_returned_held_or_saved_is_kept(recorded, test):
    assert only_call(recorded, test).kept == (1, 2)


def test_like_calls_count_once_and_their_temporaries_are_not_kept(recorded):
    small, large = recorded.run("chain").trace.calls
    assert (small.times, large.times) == (5, 1)
    assert (small.kept, small.names[1]) == ((2,), "middle")


def test_the_backward_pass_counts_once_and_without_the_loss(recorder, recorded):
    call = only_call(recorded, "backward")
    assert names(call) == ["cast", "launch", "launch", "exp"]
    assert names(call, backward=True) == ["mul", "mul", "launch", "cast"]
    of_exp, in_function = (each.line for each in call.actions if each.name == "mul")
    assert of_exp == recorder.project.line_of("Scale.apply(x.float())")
    assert in_function == recorder.project.line_of("gradient * context")


def test_work_on_the_host_is_no_step_but_a_large_transfer_is(recorded):
    small, large = recorded.run("host").trace.calls
    assert (names(small), names(large)) == (["launch"], ["transfer", "transfer", "launch"])


def test_a_native_operator_is_one_step(recorded):
    assert names(only_call(recorded, "native")) == ["torch_npu.npu_gelu", "launch"]


@pytest.mark.parametrize(
    ("test", "expected"), [("in_place", ["abs", "launch"]), ("counting", ["launch", "sum"])]
)
def test_an_operator_need_not_return_a_tensor(recorded, test, expected):
    call = only_call(recorded, test)
    assert (call.function, names(call)) == (test, expected)


@pytest.mark.parametrize("test", ["failing", "direct"])
def test_a_call_that_raises_and_a_tests_own_launch_are_no_operators(recorded, test):
    run = recorded.run(test)
    assert (run.trace.calls, [*run.ending.launches.values()]) == ((), [1])


def test_too_many_steps_leave_a_gap(recorded):
    assert only_call(recorded, "endless").gap == "too-many-steps"


@pytest.mark.parametrize(
    "test",
    ["check", "measure_error", "relative_error", "with_reference", "random_inputs", "callback"],
)
def test_a_helper_in_the_library_is_known_by_what_it_does(recorded, test):
    call = only_call(recorded, test)
    assert (call.function, names(call)) == ("staged", ["cast", "launch", "cast"])


def test_a_reference_beside_the_kernel_is_left_out(project):
    project.ops(scale(), BESIDE)
    with Recorder(project) as recorder:
        call = only_call(recorder.record("ops.py"), "beside")
    assert (call.function, names(call)) == ("staged", ["cast", "launch", "cast"])


def test_the_cache_carries_the_calls(recorder, recorded):
    restored = recorder.restore(recorder.job("test_ops.py"))
    assert restored.journal.runs == recorded.journal.runs


#: What tests do around their operator. `y` is its result.
BEFORE = [
    "x = x.sin()",
    "x = x[:128] * 2",
    "x = x.clone(); x[:8] += 1",
    "x = ops.reference(x)",
    "expected = ops.reference(x).cos(); expected.sum().backward(retain_graph=True)",
    "x = Own.apply(x)",
    "x = x.view(2, -1).t().contiguous().view(-1)",
]
AFTER = [
    "y = y.cos()",
    "y = y[1:] * y[:-1]",
    "y = y + ops.reference(x).sum()",
    "y = Own.apply(y)",
    "torch.testing.assert_close(y, y.sin())",
    "y.register_hook(lambda gradient: gradient.sin())",
]
OWN_FUNCTION = """
import ops

class Own(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.sin()

    @staticmethod
    def backward(context, gradient):
        return gradient.cos()
"""


def test_nothing_that_a_test_does_around_an_operator_is_counted(recorder, recorded):
    draw, tests = random.Random(0), [OWN_FUNCTION]
    for number in range(40):
        lines = [
            'x = torch.randn(256, device="npu").half().requires_grad_()',
            *draw.choices(BEFORE, k=draw.randrange(4)),
            "y = ops.differentiable(x)",
            *draw.choices(AFTER, k=draw.randrange(4)),
            "(y * y.detach()).sum().backward()",
        ]
        tests.append(f"def test_{number}():\n" + textwrap.indent("\n".join(lines), "    "))
    recorder.project.tests(*tests, name="test_drawn.py")
    drawn, plain = recorder.record("test_drawn.py"), only_call(recorded, "backward")
    assert not drawn.failures
    for number in range(40):
        call = only_call(drawn, number)
        assert [names(call), names(call, True)] == [names(plain), names(plain, True)], tests[
            number + 1
        ]
