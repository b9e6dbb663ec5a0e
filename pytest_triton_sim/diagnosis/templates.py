"""The message and the advice of each rule, as templates that `sentences.py` fills in.

A blank is a finding's `value`, `threshold` or `core`, or one of its `figures`. A `~` stands before
each figure that an estimate does not know exactly.
"""

from __future__ import annotations

from typing import NamedTuple

from pytest_triton_sim.diagnosis import points
from pytest_triton_sim.model import Point


class Words(NamedTuple):
    """The templates for one kind of finding."""

    #: What was seen.
    message: str
    #: What to try. The first one whose blanks the finding can all fill is given.
    advice: tuple[str, ...]
    #: Optimization points to cite in place of the rule's own.
    points: tuple[Point, ...] | None = None
    #: An end for the message, if the finding can fill its blanks.
    remark: str = ""


def _words(
    message: str, *advice: str, points: tuple[Point, ...] | None = None, remark: str = ""
) -> Words:
    return Words(message, advice, points, remark)


def _and_likewise(advice: str) -> tuple[str, str]:
    return f"{advice}; likewise on {{others:other line}}", advice


def _with_settings(advice: str) -> tuple[str, ...]:
    """Advice with any other lines that it holds for, and any size that has to change too."""
    forms = _and_likewise(advice)
    return (*_compiled(*(each + "; and set {settings}" for each in forms)), *forms)


def _compiled(*changes: str) -> tuple[str, ...]:
    """Advice for sizes that were compiled, with the grid if that changes too."""
    ends = (", which compiles, with a grid of {grid}", ", which compiles")
    return tuple(change + end for change in changes for end in ends)


_OVERFLOW = "needs {value:.0f} bytes of {buffer}, and {threshold:.0f} are available"
_SMALLER = (
    "set {name} to {fits}, which compiles, in place of {now}",
    "loop over the row in pieces: with {row_name}={fits}, in place of {now}, it compiles",
    "set {name} to about {then}, in place of {now}",
    "loop over the row in pieces, with {row_name} about {then} in place of {now}",
    "shrink the tile to under {part:.0%} of its size, and loop",
)
_TO_FIT = (*(f"{each}; or pass {{option}}, with which it compiles" for each in _SMALLER), *_SMALLER)
_REFUSED = "the grid has {value:,.0f} programs, and a device refuses over {threshold:,.0f}"
_LOOP_OVER_GRID = "launch one program for each core, and loop over the work in it"
_STARTS = "starting {programs:,} programs takes ~{value:.0%} of the time"
_SCALAR = "which takes ~{value:.0%} of the time"
_IN_RUNS = "{tensor} is {verb} in {bursts:,} separate runs of {value:size}"
_LONGER = "{verb:act} longer contiguous rows, and slice, split or transpose them in UB"
_AGAIN = "each program loads the same bytes of {tensor} again: ~{value:.0%} of all that it reads"
_MORE_A_TRANSFER = "move more in each transfer, with a larger tile"
_COMPUTES = (
    "Vector computes for ~{value:.0%} of the time, ~{share:.0%} of that in {operations:names}"
)
_WAITS = (
    "Cube waits for Vector for ~{value:.0%} of its cycles and multiplies for ~{mmad_share:percent}"
)
_BOTH_WAIT = _WAITS + "; Vector waits for Cube for ~{vector_waits:.0%} of its own"
_SEE_OFFLINE = "estimate it offline, which lists its hand-offs and tries their cures"
_FEWER_HAND_OFFS = (
    "compute nothing on a loaded tile before its tl.dot, and use larger tiles for fewer rounds; "
    + _SEE_OFFLINE
)
_SEE_OFFLINE_TOO = "estimate it offline, which tries the cheaper forms of its operations"
_THROUGH_VECTOR = "sends {size:size} through Vector on the way to tl.dot"
_IN_FP32 = ", and makes the product fp32 where it could be {element:type}"
_SET = "set {settings}"
_LARGER = _compiled("raise {name} from {now} to {then}", _SET)
_IDLE = "the grid has {programs:program} for {cores} {unit} cores, so the others stay idle"
_SPREAD = (*_compiled(_SET), "split the work over {grid} programs")
_QUEUE = "cores queue for one 512-byte line of {tensor} for ~{value:.0%} of the time"
_CHAIN = "short Vector instructions wait for the one before for ~{value:.0%} of the time"
_NO_CURE = "; no cure that the rules know would win 10%"
_MULTIPLIES = "tl.dot multiplies {m}x{k} by {k}x{n}, and Cube reaches ~{peak:percent} of its peak"
_ONE_BY_ONE = f"each program works through {{elements:element}} one by one, {_SCALAR}"
_FETCHES = f"each program fetches {{elements:element}} one by one, {_SCALAR}"
_PLAINER = "build the addresses as a start plus tl.arange, with no %, //, reversal or clamp"
_NO_LOOPS = "avoid int64 tiles, integer remainders and gathers, which become loops over elements"
_FEWER_BYTES = (
    f"{_MORE_A_TRANSFER}; if tiles are large already, move fewer bytes or fuse a neighbour"
)
_ELEMENT = "element {element:,} of {tensor}"
_OTHER = "{other_file}:{other_line}"
_WRAPS = (
    "an int32 {result} reaches {largest:,} and wraps, so program {program} {verb} "
    f"{_ELEMENT} at {_OTHER}"
)
_UNWRITTEN = "which nothing has written since torch.empty at {empty_file}:{empty_line}"
_NEAR = "it is within ~{value:.2f}x of the least time"
_IN_TORCH = "~{value:.0%} of the time goes to torch's {steps}, at {lines}"
_PASSED_ON = (
    "{steps}, at {lines}, pass {bytes:size} through memory in {tensors}, which nothing else needs"
)
_CONFIRM = "; confirm that on the simulator or a device"

#: By rule, and by the `kind` among a finding's figures.
TEMPLATES = {
    ("fusable", ""): _words(_PASSED_ON, "do the work of {others} in {host}, and drop {tensors}"),
    ("fusable", "repeated"): _words(
        _PASSED_ON, "do the work of all those launches in one, and drop {tensors}"
    ),
    ("fusable", "product"): _words(
        _PASSED_ON, "do the work of {others} in {host}, before its store, and drop {tensors}"
    ),
    ("torch-work", ""): _words(_IN_TORCH, "do that work in {hosts}, on the tiles as they pass"),
    ("torch-work", "cast"): _words(
        _IN_TORCH, "let {hosts} load and store the tensors' own types, and convert tiles with .to()"
    ),
    ("torch-work", "copy"): _words(
        _IN_TORCH,
        "let {hosts} read and write the tensors where they lie, by the strides of their rows",
        points=(points.MERGE_PASSES, points.GATHER),
    ),
    ("torch-work", "transpose"): _words(
        _IN_TORCH,
        "do that work in {hosts}: move whole runs of memory, and reorder the tiles with tl.trans "
        "or tl.split, since a stride on a tile's last axis is far slower",
        points=(points.MERGE_PASSES, points.GATHER),
    ),
    ("torch-work", "fill"): _words(
        _IN_TORCH,
        "use torch.empty where {hosts} overwrites it, and a constant where it only reads it",
        points=(points.PREINITIALIZE, points.MERGE_PASSES),
    ),
    ("torch-work", "alone"): _words(_IN_TORCH, "do those steps in one kernel"),
    ("near-limit", "operator"): _words(f"{_NEAR} for its inputs, its outputs and its arithmetic"),
    ("ub-overflow", ""): _words(_OVERFLOW, *_TO_FIT),
    ("ub-overflow", "tile"): _words(_OVERFLOW + "; its largest tile is {tile}", *_TO_FIT),
    ("grid-too-large", ""): _words(
        _REFUSED, f"{_LOOP_OVER_GRID}, or set TRITON_ALL_BLOCKS_PARALLEL=1"
    ),
    ("grid-too-large", "ruled-out"): _words(
        _REFUSED,
        f"{_LOOP_OVER_GRID}; the compiler does not loop over the grid of a kernel with atomics, "
        "inline assembly, volatile loads, cache modifiers, or a store that locks other programs "
        "out because its mask is no range",
    ),
    ("out-of-bounds", ""): _words(
        f"program {{program}} {{verb}} {_ELEMENT}: {{elements:element}} {{where}} of its storage, "
        "which holds {holds:,}",
        "mask those lanes, or correct the offset; on a device this {verb} other memory",
    ),
    ("index-overflow", ""): _words(
        _WRAPS,
        "compute this {result} in int64: convert an operand with .to(tl.int64) first, "
        "as converting the result is too late",
    ),
    ("index-overflow", "cast"): _words(_WRAPS, "keep this offset in int64"),
    ("race", "writes"): _words(
        f"program {{program}} writes {_ELEMENT}, and program {{other_program}} writes another "
        f"value there at {_OTHER}",
        "give each program elements of its own, or add them up with tl.atomic_add",
    ),
    ("race", "reads"): _words(
        f"program {{program}} writes {_ELEMENT}, which program {{other_program}} reads at {_OTHER}",
        "update it with an atomic, write to another tensor than is read, or use two launches",
    ),
    ("race", "atomic"): _words(
        f"program {{program}} stores to {_ELEMENT}, which program {{other_program}} updates with "
        f"an atomic at {_OTHER}",
        "set it before the launch, as with torch.zeros, or make this an atomic too",
    ),
    ("race", "lanes"): _words(
        f"two lanes of program {{program}} write different values to {_ELEMENT}",
        "add them up with tl.atomic_add, or mask all but one of them",
    ),
    ("uninitialized-read", ""): _words(
        f"program {{program}} reads {_ELEMENT}, {_UNWRITTEN}, "
        f"and that reaches the store at {_OTHER}",
        "allocate it with torch.zeros, or mask this load",
    ),
    ("uninitialized-read", "atomic"): _words(
        f"program {{program}} updates {_ELEMENT} with an atomic, {_UNWRITTEN}",
        "allocate it with torch.zeros or torch.full",
    ),
    ("masked-read", ""): _words(
        "the compiler also reads lanes that are not asked for, as far as {elements:element} "
        "{where} of {tensor}, whose storage holds {holds:,}",
        "keep the offsets of masked lanes inside the tensor, as with tl.where(mask, offsets, 0), "
        "or pad the tensor; a device faults where nothing is mapped",
    ),
    ("recompiles", ""): _words(
        "the constexpr {name} follows the size of {tensor}, which takes {value:.0f} compiles",
        "make {name} an ordinary argument, or round it up to a power of two and mask the rest",
    ),
    ("degenerate-launch", ""): _words(
        "no transfer, vector or cube work ran, so there is nothing to diagnose",
        "drive it with a shape and inputs that give it work to do",
    ),
    ("near-limit", "memory"): _words(f"{_NEAR} in which its bytes can be moved{_CONFIRM}"),
    ("near-limit", "cube"): _words(f"{_NEAR} in which Cube can do its multiplies{_CONFIRM}"),
    ("near-limit", "fp32"): _words(
        f"{_NEAR} in which Cube can multiply in fp32 (16-bit inputs have a lower bound){_CONFIRM}"
    ),
    ("near-limit", "vector"): _words(f"{_NEAR} in which Vector can do its arithmetic{_CONFIRM}"),
    ("near-limit", "launch"): _words(f"{_NEAR} that a launch of this size takes{_CONFIRM}"),
    ("near-limit", "measured"): _words(
        "Cube multiplies for {busy:.0%} of the time, which is near the hardware limit"
    ),
    ("idle-cores", ""): _words(
        _IDLE,
        *_SPREAD,
        "split the work over {better} programs",
        "split the work over {cores} programs, if your real shape leaves cores idle too",
    ),
    ("idle-cores", "no-setting"): _words(_IDLE + "; the settings that fill them do not win 10%"),
    ("idle-cores", "chip-unknown"): _words(
        "the grid has {programs:program} for {cores} or more {unit} cores, so the others stay idle",
        "split the work over all cores, if your real shape leaves them idle too",
    ),
    ("imbalance", ""): _words(
        "the busiest of {used} cores has ~{value:.1f} times the average work",
        "give every program an equal share, such as by taking tiles in turn",
    ),
    ("imbalance", "last-wave"): _words(
        "{programs:,} programs on {cores} {unit} cores leave {last} to run alone at the end",
        *_SPREAD,
        "size the tile so that every core gets as many programs",
    ),
    ("program-overhead", ""): _words(
        _STARTS, *_LARGER, "launch {better} programs, and let each loop over its share of the work"
    ),
    ("program-overhead", "small"): _words(
        _STARTS,
        *_LARGER,
        "at this small a shape, launch {better:program} and give each more of the work",
    ),
    ("program-overhead", "measured"): _words(
        "scalar code that runs once for each of {programs:,} programs is {value:.0%} of the work",
        "launch {cores} programs, and let each loop over its share of the work",
    ),
    ("program-overhead", "board"): _words(
        "the scalar unit is busy for {value:.0%} of the time, {each:.2g} us in each of "
        "{programs:,} short programs",
        "launch {cores} programs, and let each loop over its share of the work",
        "launch one program for each core, and let each loop over its share of the work",
    ),
    ("small-transfers", ""): _words(
        "each {each} moves only {value:size} and uses {ub:percent} of the on-chip buffer (UB)",
        *_LARGER,
        "load and store {batch} rounds as one tile, and step through it with tl.extract_slice, "
        "which from triton-ascend 3.2.1 on is in tl.extra.cann.extension",
        "each round needs the one before, so run {recurrences} of them side by side in one tile",
        "take {rows} rows at a time, as one 2-D tile",
        "handle {factor} of the present tiles at once, along a new axis or as more rows",
    ),
    ("small-transfers", "cube"): _words(f"the tile is too small: {_MULTIPLIES}", *_LARGER),
    ("small-transfers", "mixed"): _words(
        f"hand-offs and latency outweigh the work of a round, so take fewer rounds: {_MULTIPLIES}",
        *_LARGER,
    ),
    ("small-transfers", "measured"): _words(
        "its tensors make only {value:size} for each of a core's {transfers:,} transfers",
        _MORE_A_TRANSFER,
    ),
    ("scattered-access", "by-data"): _words(
        _IN_RUNS + ", one transfer for each address that the data gives; only data in order, or "
        "longer rows, would take fewer"
    ),
    ("scattered-access", "atomic"): _words(
        _IN_RUNS + ", one atomic for each element",
        "compare the indices with a tl.arange of all the bins, add up with tl.sum, and make one "
        "atomic of that tile",
    ),
    ("scattered-access", "computed"): _words(
        _IN_RUNS + ", as the compiler cannot see how the addresses lie", _PLAINER
    ),
    ("scattered-access", "strided"): _words(_IN_RUNS, *_and_likewise(_LONGER)),
    ("scattered-access", "unaligned"): _words(
        _IN_RUNS + ", which end inside a 32-byte block",
        "make the tile's rows a multiple of 32 bytes, or merge its axes where they are contiguous",
    ),
    ("scattered-access", "measured"): _words(
        "its tensors make only {value:size} for each of a core's {transfers:,} transfers",
        "read and write contiguous ranges, and put them in order in UB",
    ),
    ("masked-work", ""): _words(
        "{value:.0%} of the {tile} tile is masked off, and Vector computes on all of it",
        *_compiled("lower {name} from {now} to {then}", _SET),
        "size the tile to the data",
    ),
    ("repeated-loads", ""): _words(
        _AGAIN,
        "keep what the first pass loaded, or merge the passes into one",
        points=(points.MERGE_PASSES, points.HOIST),
    ),
    ("repeated-loads", "loop"): _words(
        _AGAIN, "load it once before the loop, or use it for more rows at a time"
    ),
    ("vector-bound", ""): _words(_COMPUTES, _SEE_OFFLINE_TOO),
    ("vector-bound", "board"): _words(
        "Vector computes for {value:.0%} of the time", _SEE_OFFLINE_TOO
    ),
    ("vector-bound", "needed"): _words(_COMPUTES + _NO_CURE),
    ("vector-bound", "nan"): _words(
        "~{share:.0%} of Vector's arithmetic is the checks for NaN that come with tl.maximum, "
        "tl.minimum and tl.clamp",
        *_and_likewise("pass propagate_nan=tl.PropagateNan.ALL, if a NaN may spread to the result"),
        points=(points.DROP_BOUNDARY,),
    ),
    ("vector-bound", "reciprocal"): _words(
        "~{share:.0%} of Vector's arithmetic divides many elements by the same number",
        *_and_likewise("multiply by its reciprocal, as in x * (1 / d), before d is broadcast"),
        points=(points.HOIST,),
    ),
    ("scalar-lowering", ""): _words(
        "scalar instructions take {value:.0%} of Vector's cycles, mostly in loops", _NO_LOOPS
    ),
    ("scalar-lowering", "board"): _words(
        "Vector's scalar unit is busy for {value:.0%} of the time", _NO_LOOPS
    ),
    ("scalar-lowering", "gather"): _words(
        _FETCHES,
        "load the table, or the row that they lie in, as a tile, and pick from it with tl.gather",
    ),
    ("scalar-lowering", "uncured-gather"): _words(
        _FETCHES + "; they lie farther apart than UB can hold, so tl.gather is no cure"
    ),
    ("scalar-lowering", "uncured-scalars"): _words(
        f"each program reads {{elements:,}} indices in its loop, {_SCALAR}{_NO_CURE}"
    ),
    ("scalar-lowering", "element-loop"): _words(
        "the kernel's own loop takes {elements:element} one at a time",
        "load and store them as one tile, with tl.arange in the place of the loop",
        points=(points.VECTORIZE,),
    ),
    ("scalar-lowering", "one-each"): _words(
        "each program handles single elements",
        "give each program a tile of about {elements:element}, with tl.arange, and launch fewer",
        points=(points.VECTORIZE, points.FIT_GRID),
    ),
    ("scalar-lowering", "addresses"): _words(_FETCHES, _PLAINER),
    ("scalar-lowering", "int64"): _words(
        _ONE_BY_ONE, "Vector cannot compute on int64: convert this line's operands to int32"
    ),
    ("scalar-lowering", "scan"): _words(
        _ONE_BY_ONE,
        "use tl.cumsum or tl.cumprod down the rows of a 2-D tile, the only scans that Vector runs",
    ),
    ("scalar-lowering", "integers"): _words(
        _ONE_BY_ONE, "compute this in int32 or float32, and without an integer % or //"
    ),
    ("scalar-lowering", "template"): _words(
        _ONE_BY_ONE,
        "pad this line's tiles to a multiple of 16 along each axis, with a mask: the compiler "
        "loops where a row, or one Vector core's half of a tile, does not start on 32 bytes",
    ),
    ("scalar-lowering", "uncured-argmax"): _words(
        f"the scalar unit reads the index of each row's winner, {_SCALAR}{_NO_CURE}"
    ),
    ("scalar-lowering", "scalars"): _words(
        f"each program handles {{elements:,}} single values in its loop, {_SCALAR}",
        "handle them as one tile, outside the loop",
        points=(points.VECTORIZE, points.AVOID_SCALAR, points.DROP_BOUNDARY),
    ),
    ("cube-waits-for-vector", ""): _words(_BOTH_WAIT, _FEWER_HAND_OFFS),
    ("cube-waits-for-vector", "needed"): _words(
        _BOTH_WAIT + _NO_CURE,
        remark=". All cores' hand-offs are signalled one at a time, which takes ~{relay:.0%}",
    ),
    ("cube-waits-for-vector", "scale"): _words(
        f"scaling an operand {_THROUGH_VECTOR}",
        *_with_settings("give tl.dot both operands as they were loaded, and scale the product"),
        remark=_IN_FP32,
    ),
    ("cube-waits-for-vector", "cast"): _words(
        f"converting an operand {_THROUGH_VECTOR}",
        *_with_settings(
            "give tl.dot this operand as it was loaded, and cast the other to {element:type} if "
            "that is precise enough"
        ),
        *_with_settings("give tl.dot its operands as they were loaded"),
        remark=_IN_FP32,
    ),
    ("cube-waits-for-vector", "measured"): _words(_WAITS, _FEWER_HAND_OFFS),
    ("cube-waits-for-vector", "board"): _words(
        "Cube multiplies for {mmad_share:percent} of the time, and Vector is busy for {value:.0%}",
        f"shorten Vector's work first; then {_FEWER_HAND_OFFS}",
    ),
    ("compute-bound", ""): _words(
        "matrix multiplies take {value:.0%} of Cube's cycles",
        "a larger tile, or bf16 inputs; failing that, this is the hardware limit",
    ),
    ("compute-bound", "fp32"): _words(
        "multiplies in fp32 take ~{value:.0%} of Cube's time",
        "give tl.dot bf16 or fp16 inputs, if that is precise enough",
    ),
    ("memory-bound", ""): _words("transfers are {value:.0%} of {core}'s work", _FEWER_BYTES),
    ("memory-bound", "board"): _words(
        "{core} loads for {loads:.0%} of the time and stores for {stores:.0%}", _FEWER_BYTES
    ),
    ("memory-bound", "reread"): _words(
        "its programs read {footprint:size} {reads:.1f} times over, using ~{value:.0%} of the "
        "bandwidth",
        *_LARGER,
        "let each program cover more of the output, so that fewer of them need the same input",
    ),
    ("memory-bound", "contended"): _words(
        _QUEUE,
        "touch it once in each of fewer programs, outside their loop",
        points=(points.HOIST, points.FIT_GRID),
    ),
    ("memory-bound", "same-index"): _words(
        _QUEUE + ", as many lanes have the same index; the compiler reads masked lanes too",
        "give masked or padded lanes indices of their own, such as their tl.arange, and not 0",
        points=(points.SCATTERED,),
    ),
    ("memory-bound", "tiny-stores"): _words(
        _QUEUE + ", each to store a few bytes",
        "collect results in a tile and store that once, in as many programs as there are cores",
        points=(points.AGGREGATE, points.FIT_GRID),
    ),
    ("barrier-overhead", ""): _words(
        "barriers in loops are {value:.0%} of {core}'s work and barriers",
        "a larger tile, so that each barrier guards more work",
    ),
    ("barrier-overhead", "chain"): _words(
        _CHAIN, *_LARGER, "work on a tile {factor} times as large"
    ),
    ("barrier-overhead", "short-chain"): _words(_CHAIN + _NO_CURE),
    ("barrier-overhead", "lock"): _words(
        "programs queue for a lock around this access for ~{value:.0%} of the time",
        "use a plain tl.store of a range that is the program's own, or tl.atomic_add",
    ),
}
