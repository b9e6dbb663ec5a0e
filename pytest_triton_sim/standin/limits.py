"""How much work the stand-in does for a driver.

Work is counted and never timed, so that a driver stops at the same place on every machine.
Unless a field says otherwise, its unit is one element that an operator of torch's reads or writes.
"""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class StandInLimits:
    # What counts as work.
    #: Calling an operator costs as much as this many elements, however small its tensors are.
    work_per_call: int = 10_000
    #: A matrix product does about this many multiply-adds in the time of one element.
    macs_per_element: int = 32
    #: Under `watch.budget`, a call counts for at least this much. A widened argument may be a
    #: loop's count, and torch overflows its stack when it frees the graph of a very long loop.
    least_budgeted_call: int = 2**16

    # What is put off.
    #: An operator on this many elements is deferred. A smaller one is quicker to compute.
    large_elements: int = 2**16
    #: A deferred result of this many bytes takes no memory. A smaller one is not worth a mapping.
    lazy_bytes: int = 2**15

    # What is computed when it is needed. Beyond each limit the values are tainted.
    #: For values that may decide a launch. No tensor ever gets more.
    steering_work: int = 2**29
    #: For a launch's small float inputs, which seldom steer a kernel.
    float_input_work: int = 2**22
    #: For values that only a test's check reads, as a failed check is ignored anyway.
    checking_work: int = 2**20
    #: The multiply-adds of one matrix product. A production-sized one takes minutes on one core.
    product_macs: int = 2**31
    #: The nodes of a backward pass that launches nothing. More come from a reference's long loop.
    backward_nodes: int = 2000

    # What is interpreted while recording. Beyond each limit the launch is skipped.
    #: The interpreter's operations for one launch, as a driver may make many such launches.
    launch_operations: int = 400_000
    #: The same for all of one driver's launches of a kernel, as a timing loop repeats them.
    kernel_operations: int = 1_000_000
    #: The bytes of one launch's tensors, as the results are copied back from a fork.
    launch_bytes: int = 2**28

    # What one driver may do while verifying. Beyond each limit it is left unjudged.
    #: The interpreter's operations for all its launches, which should end within the timeout.
    verifying_operations: int = 1_500_000
    #: The work of its inputs and its reference, since nothing is deferred then.
    verifying_work: int = 2**33

    #: The work of a `Model` that is traced for its estimate, nearly all of which is deferred.
    #: It stops a Python loop after a few seconds.
    reference_work: int = 2**37


LIMITS = StandInLimits()
