"""What can be fused, and an operator's bound, on synthetic steps."""

import pytest

from pytest_triton_sim.chips import CHIPS, DEFAULT_SOC
from pytest_triton_sim.diagnosis.sentences import worded
from pytest_triton_sim.estimator import torch_costs
from pytest_triton_sim.estimator.costs import CostModel
from pytest_triton_sim.model import Action, Use
from pytest_triton_sim.operators import findings, steps
from pytest_triton_sim.operators.bound import bound
from pytest_triton_sim.operators.dataflow import Dataflow
from pytest_triton_sim.operators.steps import Form, PricedStep

COSTS = CostModel(CHIPS[DEFAULT_SOC])
#: A tensor is a letter. A capital one is a thousand times smaller, as after a sum over rows.
LETTERS = "xabcyzAB"
START = 5000


def uses(reads, writes):
    def use(letter, is_write):
        size = 2**14 if letter.isupper() else 2**24
        return Use(
            LETTERS.index(letter), (size // 4,), "float32", 4, 0, size, size, not is_write, is_write
        )

    return (*(use(each, False) for each in reads), *(use(each, True) for each in writes))


def kernel(name, reads, writes, form=Form.ELEMENTWISE, backward=False, **fields):
    action = Action(
        "launch", name, uses(reads, writes), file="/ops.py", line=3, is_backward=backward
    )
    memory = torch_costs.memory_cycles(*torch_costs.moved_bytes(action.uses), COSTS)
    limits = {"memory": memory, "cube": 0, "vector": 0}
    return PricedStep(name, action, round(START + memory), form, START, limits, **fields)


def torch(kind, reads, writes, macs=0):
    action = Action(kind, kind, uses(reads, writes), macs, file="/ops.py", line=7)
    return steps.of_torch(action, COSTS)


def analyse(*every, lasting="xy"):
    flow = Dataflow(every, set(map(LETTERS.index, lasting)))
    return findings.find(flow, bound(flow, COSTS), LETTERS, COSTS)


def rules(*every, lasting="xy"):
    return [found.rule for found in analyse(*every, lasting=lasting)]


def test_a_chain_fuses_into_one_pass():
    chain = kernel("f", "x", "a"), kernel("g", "a", "b"), kernel("h", "b", "y")
    (found,) = analyse(*chain)
    assert (found.rule, found.figures["steps"], found.figures["tensors"]) == (
        "fusable",
        "f, g and h",
        "a and b",
    )
    assert found.gain == pytest.approx(3, rel=0.01)
    assert rules(kernel("all", "x", "y")) == ["near-limit"]


def test_a_tensor_that_outlasts_the_call_is_not_dropped():
    assert rules(kernel("f", "x", "a"), kernel("g", "a", "y"), lasting="xya") == []


def test_a_tensor_that_the_backward_pass_reads_is_not_dropped():
    forward = kernel("f", "x", "a"), kernel("g", "a", "y")
    assert "fusable" not in rules(*forward, kernel("back", "a", "z", backward=True))


def test_an_output_that_is_updated_in_place_need_be_written_only_once():
    assert rules(kernel("f", "x", "y"), kernel("g", "y", "y")) == ["fusable"]


@pytest.mark.parametrize("form", [Form.COMBINING, Form.PRODUCT])
def test_two_steps_that_combine_elements_stay_apart(form):
    assert rules(kernel("f", "x", "a", form), kernel("g", "a", "y", Form.COMBINING)) == []


def test_what_follows_a_sum_joins_it_only_at_the_sums_own_size():
    total = kernel("total", "x", "A", Form.COMBINING)
    assert rules(total, kernel("divide", "xA", "y")) == []
    assert rules(total, kernel("root", "A", "B"), lasting="xB") == ["fusable"]


def test_a_step_that_lies_between_two_keeps_them_apart():
    between = torch("product", "a", "b", macs=2**30)
    assert rules(kernel("f", "x", "a"), between, kernel("g", "ab", "y")) == []


def test_an_epilogue_joins_a_product_only_if_vector_has_its_result_already():
    epilogue = kernel("g", "a", "y", vector_cycles=500)
    assert rules(kernel("f", "x", "a", Form.PRODUCT), epilogue) == []
    (found,) = analyse(kernel("f", "x", "a", Form.PRODUCT, vector_cycles=500), epilogue)
    assert (found.rule, found.figures["kind"]) == ("fusable", "product")


def test_arithmetic_before_a_product_stays_out_of_it_but_a_copy_need_not():
    product = kernel("f", "a", "y", Form.PRODUCT, vector_cycles=500)
    assert rules(torch("arithmetic", "x", "a"), product) == []
    assert rules(torch("transpose", "x", "a"), product) == ["torch-work"]


def test_a_fill_goes_if_it_is_overwritten_and_stays_if_atomics_add_to_it():
    (found,) = analyse(torch("fill", "", "y"), kernel("f", "x", "y"))
    assert (found.rule, found.figures["kind"], found.line) == ("torch-work", "fill", 7)
    adding = kernel("f", "xy", "y", Form.COMBINING, has_atomics=True)
    assert rules(torch("fill", "", "y"), adding) == []


def test_the_bound_moves_only_inputs_and_outputs():
    flow = Dataflow(
        [torch("cast", "x", "a"), kernel("f", "a", "b"), torch("cast", "b", "y")], {0, 4}
    )
    assert bound(flow, COSTS).limits["memory"] == round(2**25 / (106 * 24))


def test_a_step_of_unknown_cost_leaves_no_bound_and_joins_nothing():
    unknown = torch("unknown", "x", "a")
    assert unknown.cycles is None
    assert analyse(unknown, kernel("f", "a", "y")) == []


def test_a_product_costs_its_arithmetic_and_a_copy_its_bytes():
    assert torch("product", "x", "y", 2**36).cycles > 2**36 / (4096 * 24)
    assert torch("copy", "x", "y").cycles - torch("copy", "A", "B").cycles > 2**25 / (106 * 24)


def test_a_fill_that_shows_where_a_kernel_skips_its_store_is_needed():
    fill = torch("fill", "", "y")
    assert rules(fill, kernel("f", "x", "y")) == ["torch-work"]
    assert rules(fill, kernel("f", "x", "y", may_skip=frozenset({""}))) == []


@pytest.mark.parametrize(
    ("name", "dtype", "expected"),
    [
        ("mul", "float32", ["torch-work"]),
        ("sin", "float32", []),
        ("mul", "int64", []),
        ("remainder", "int32", []),
    ],
)
def test_work_that_a_kernel_would_do_slower_than_torch_stays_there(name, dtype, expected):
    typed = tuple(use._replace(dtype=dtype) for use in uses("a", "y"))
    step = steps.of_torch(Action("arithmetic", name, typed, file="/ops.py", line=7), COSTS)
    assert rules(kernel("f", "x", "a"), step) == expected


def test_a_kernel_that_is_launched_again_in_place_keeps_its_output():
    (found,) = analyse(kernel("f", "x", "y"), kernel("f", "y", "y"))
    assert worded(found).advice.startswith(
        "do the work of all those launches in one, and drop the interim values of y"
    )


def test_a_transpose_is_not_left_to_strides():
    (found,) = analyse(torch("transpose", "x", "a"), kernel("f", "a", "y"))
    assert "tl.trans" in worded(found).advice
