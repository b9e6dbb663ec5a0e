"""Lays out an operator's chart for HTML: a row for each step, a column for each tensor."""

from __future__ import annotations

from dataclasses import dataclass

from pytest_triton_sim.model import Operator, OperatorStep, OperatorTensor

#: More rows or columns than these would not be read.
_MOST_STEPS, _MOST_TENSORS = 80, 20


@dataclass(frozen=True)
class Column:
    number: int
    tensor: OperatorTensor
    #: Its role, or `needless` if a finding would do away with it.
    style: str
    #: The first and the last row in which it holds values that are needed.
    first: int
    last: int


@dataclass(frozen=True)
class Row:
    step: OperatorStep
    #: Where its bar starts and how wide it is, in percent of the operator's time.
    left: float
    width: float
    starts_backward: bool


@dataclass(frozen=True)
class Chart:
    rows: list[Row]
    columns: list[Column]
    #: How many steps and tensors there was no room for.
    more_steps: int
    more_tensors: int


def chart(operator: Operator) -> Chart:
    rows, elapsed, total = [], 0, operator.cycles or 1
    for number, step in enumerate(operator.steps[:_MOST_STEPS]):
        starts_backward = step.backward and not (number and operator.steps[number - 1].backward)
        left, width = 100 * elapsed / total, 100 * (step.cycles or 0) / total
        rows.append(Row(step, left, width, starts_backward))
        elapsed += step.cycles or 0
    columns = _columns(operator, [row.step for row in rows])
    largest = sorted(columns, key=lambda x: (x.style != "needless", -x.tensor.size))[:_MOST_TENSORS]
    shown = sorted(largest, key=lambda column: column.number)
    return Chart(rows, shown, len(operator.steps) - len(rows), len(columns) - len(shown))


def _columns(operator: Operator, steps: list[OperatorStep]) -> list[Column]:
    needless = {number for finding in operator.findings for number in finding.drops}
    columns = []
    for number, tensor in enumerate(operator.tensors):
        using = [row for row, step in enumerate(steps) if number in (*step.reads, *step.writes)]
        if using:
            is_temporary = tensor.role == "temporary"
            style = "needless" if is_temporary and number in needless else tensor.role
            first = -1 if tensor.role == "given" else using[0]
            last = len(steps) if tensor.role == "kept" else using[-1]
            columns.append(Column(number, tensor, style, first, last))
    return columns
