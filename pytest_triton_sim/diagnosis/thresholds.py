"""The values at which the rules for the simulator and for a device fire.

An estimate's rules need none, as they go by the gain of a what-if.
"""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Thresholds:
    """The first four are from Huawei's guides. The rest are ours, and have not been calibrated."""

    #: `cube-waits-for-vector`: Cube waits for more than this share of its cycles ...
    cube_waits: float = 0.50
    #: ... and multiplies for less than this share.
    idle_mmad: float = 0.05
    #: `scalar-lowering`: the scalar unit has more than this share of a Vector core's cycles.
    scalar: float = 0.30
    #: `compute-bound`: Cube multiplies for more than this share of its cycles.
    busy_mmad: float = 0.50

    #: `memory-bound`: transfers are more than this share of a core's work.
    transfers: float = 0.50
    #: `barrier-overhead`: barriers in loops have more than this share of a core's cycles.
    barriers: float = 0.25
    #: `program-overhead`: scalar code that each program runs once is over this share of the work.
    starting: float = 1 / 3
    #: `scalar-lowering`: more than this share of the scalar cycles is in loops.
    scalar_in_loops: float = 0.50
    #: `vector-bound`: Vector is busy for more than this share of the time.
    busy_vector: float = 0.60
    #: `imbalance`: the busiest core has this many times the average work.
    uneven: float = 1.3
    #: `idle-cores`: the grid fills less than this share of the cores.
    used_cores: float = 0.75
    #: An instruction that runs so often in each program is in a loop over elements.
    scalar_loop_calls: int = 64
    #: A barrier that runs so often in each program is in a loop.
    barrier_calls: int = 8
    #: With fewer transfers than this, their size is not judged.
    transfer_calls: int = 16
    #: `small-transfers`: the average transfer moves fewer bytes than this.
    small_transfer_bytes: int = 2048
    #: `scattered-access`: it moves no more than this, which is one block of memory.
    scattered_bytes: int = 32

    #: On a device, a pipe that is busy for more than this share of the launch is the bottleneck.
    bottleneck: float = 0.5
    #: Scalar work of up to this many microseconds in each program may be its set-up, and no loop.
    set_up_microseconds: float = 2.5
    #: With fewer programs to a core than this, a loop would save too few starts.
    least_waves: int = 4


THRESHOLDS = Thresholds()
