"""An `Operator`: what a report says of one call from a driver into the project's code."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from pytest_triton_sim.model.basics import Count, Evidence, NonNegative, Share, TensorInfo
from pytest_triton_sim.model.calls import ActionKind
from pytest_triton_sim.model.case import Driver
from pytest_triton_sim.model.findings import Bound, Finding

StepKind = Literal["kernel", "torch"]
#: A `kept` tensor is returned, saved or held elsewhere. A `temporary` ends with the call.
TensorRole = Literal["given", "kept", "temporary"]
#: Where a sum of steps comes from. It is `mixed` if it adds estimates to measurements.
TotalEvidence = Literal["simulator", "estimate", "board", "mixed"]


@dataclass(frozen=True)
class OperatorTensor:
    """A storage that an operator's steps use."""

    name: str
    #: The shape and the type of the largest tensor in it.
    shape: tuple[Count, ...]
    dtype: str
    size: Count
    role: TensorRole


@dataclass(frozen=True)
class OperatorStep:
    """One launch of a kernel, or one of torch's operators."""

    kind: StepKind
    name: str
    #: The line of host code that asks for it.
    file: str | None
    line: Count | None
    #: None, with the `reason`, if its cost is not known.
    cycles: Count | None
    reason: str = ""
    evidence: Evidence | None = None
    does: ActionKind = "launch"
    backward: bool = False
    #: A kernel's id.
    kernel: str | None = None
    #: The numbers of the tensors that it reads and writes.
    reads: tuple[Count, ...] = ()
    writes: tuple[Count, ...] = ()
    #: Its multiply-adds and its vector elements together, where they are known.
    arithmetic: Count | None = None
    #: A kernel's first finding at this shape. Its gain is the launch's, and not the operator's.
    finding: Finding | None = None
    #: The speed-up of this launch under the best schedule that the tuner found.
    tuned_gain: NonNegative | None = None


@dataclass(frozen=True)
class Reference:
    """The estimate of a `ModelNew`'s `Model`, on the same inputs."""

    cycles: Count
    #: The reference's cycles divided by the operator's. None if either is partial.
    speedup: NonNegative | None
    #: The names of its steps that have no known cost.
    unknown: tuple[str, ...] = ()


@dataclass(frozen=True)
class StepTotal:
    """All of an operator's steps that have one name."""

    kind: StepKind
    name: str
    count: Count
    cycles: Count | None


@dataclass(frozen=True)
class OperatorChange:
    """All of one driver's calls of an operator, beside those in an earlier report."""

    before: Count
    now: Count
    #: None, with a `note`, if the two cannot be compared.
    percent: Annotated[float, Meta(ge=-100)] | None
    note: str = ""
    steps_before: tuple[StepTotal, ...] = ()
    steps_now: tuple[StepTotal, ...] = ()
    #: The kernels to or from which work has moved. The total stands for them.
    moved: tuple[str, ...] = ()
    #: On a device, a change within this percentage may be noise.
    spread: NonNegative | None = None


@dataclass(frozen=True)
class Operator:
    """One call of an operator, with the backward pass of its result."""

    #: Its file and its function or class, such as `ops/norm.py::rms_norm`.
    id: str
    #: The id of the driver's run, which its kernels' cases have too.
    driver: str
    #: The sum of the steps whose cost is known.
    cycles: Count
    steps: tuple[OperatorStep, ...] = ()
    evidence: TotalEvidence = "estimate"
    #: Why `cycles` is not all of its time.
    partial: str | None = None
    bound: Bound | None = None
    #: What to do about its steps together. Each gain is the whole operator's.
    findings: tuple[Finding, ...] = ()
    #: The tensors that it is given, in the order of their first use.
    inputs: tuple[TensorInfo, ...] = ()
    #: Whether its kernels' causes were looked for, and its `tensors` are listed.
    explained: bool = False
    tensors: tuple[OperatorTensor, ...] = ()
    #: How often the driver makes such a call, and which of its distinct calls this is.
    calls: Count = 1
    number: Count = 1
    #: The part of its arithmetic that torch does.
    torch_share: Share | None = None
    reference: Reference | None = None
    #: Whether the cases of all its kernels are verified. It is false if any is wrong.
    verified: bool | None = None
    #: Whether that verdict comes from other inputs than this call's, such as shrunk ones.
    verified_elsewhere: bool = False
    baseline: OperatorChange | None = None
    #: What a baseline knows the driver by.
    origin: Driver | None = None
    #: On a device, how far the time of its launches varies, in percent of the total.
    spread: NonNegative | None = None
    notes: tuple[str, ...] = ()

    @property
    def kernels(self) -> list[str]:
        """The ids of the kernels that it launches."""
        return list(dict.fromkeys(step.kernel for step in self.steps if step.kernel))
