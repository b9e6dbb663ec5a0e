"""Words the facts: notes, and the reason why a launch gave no profile."""

from __future__ import annotations

from pytest_triton_sim.diagnosis import rules
from pytest_triton_sim.model import Note, Overflow, Reason, SlowCompile

_MAY_DIFFER = "; the rest are steered by data too, and may take far longer"
_UNRELIABLE = "its integer inputs may come from a launch that recording skipped"
_UNKNOWN = "depends on values that are not known offline"
_MADE_UP = "depends on a tensor that was made up, or that a skipped launch should have filled"
_MAY_DECIDE = "and that may have decided what it launched next"
_GIVE_INPUTS = "Define get_inputs() to give real ones"
_INVENTED = "the values of {names} are made up: random zeros and ones"
_SOURCES_OF_INPUTS = {"listed-case": "in {where}", "input-group": "from get_input_groups()"}
_WHICH_INPUTS = {
    "smallest": ", the smallest",
    "largest": ", the largest",
    "baseline": ", the baseline's",
    "every": "",
}
_SAMPLED_LOOP = "this long loop was extrapolated from a spread of its rounds"
_SAMPLED_GRID = "extrapolated from {walked} of {blocks} blocks"
_AT_LISTED_SIZE = "at its listed size, it"
_NOT_WHEN_SMALL = "at {place}, which it did in none of the smaller runs that passed"
_ELEMENTS = (
    "{count:,} of {elements:,} elements of {output}. At {index} it has {own:g}, and its Model "
    "has {theirs:g}"
)
_UNATTRIBUTED = (
    "{share:.0%} of {core}'s cycles are unattributed: the compiler drops the lines of "
    "folded operations, so a line that is not listed may still cost"
)
_LOST_EVENTS = (
    "so its cycles may be too few: msprof drops the events that it has not parsed when a kernel "
    "ends. Profile again on a less busy host"
)
_WHY_NOT_WAITED = {
    "stopped": "and its compile was stopped after {seconds} s",
    "starved": "and its compile did not end within the timeout",
    "too-long": "too many to try in the {seconds} s that a compile gets",
    "like-another": "and another launch of the kernel has used up the time for its compiles",
}

SENTENCES = {
    "too-small": (
        "the shape is too small to judge: a launch alone takes about 2,000 cycles, so start-up "
        "outweighs the work"
    ),
    # Recording's.
    "widened": "widened to {shape}, as the test's own shapes do not launch this kernel",
    **{
        f"{why}-{kind}": f"case {{number}} of {{count}} {source}{which}"
        for kind, source in _SOURCES_OF_INPUTS.items()
        for why, which in _WHICH_INPUTS.items()
    },
    "guessed-skipped": (
        f"host code read the results of a launch that the CPU stand-in skipped, {_MAY_DECIDE}. "
        "Give the kernel a test that launches it directly"
    ),
    "guessed-costly": (
        f"host code read values that were too costly to compute, {_MAY_DECIDE}. Give its test a "
        "marker with a smaller shape"
    ),
    "guessed-native": (
        f"host code read the results of an operator that only an NPU computes, {_MAY_DECIDE}. "
        "Give the kernel a test that launches it directly"
    ),
    "guessed-made-up": f"host code read made-up inputs, {_MAY_DECIDE}",
    "guessed-time": (
        f"host code read a time, which means nothing on the CPU stand-in, {_MAY_DECIDE}. "
        "Give the kernel a test that launches it directly"
    ),
    "generated": (
        "the kernel was generated as {name} while its driver ran; {file} stands for that text"
    ),
    "stand-in-lacks": (
        "its driver asked for {names}, which the CPU stand-in lacks, and carried on: what it "
        "assumed instead may have sized this launch"
    ),
    "helper-from-elsewhere": "{module} is not on the path, so it was imported from {path}",
    "made-up-inputs": f"{_INVENTED}. {_GIVE_INPUTS}",
    "unknown-soc": (
        "the plugin does not know {soc}, so its driver was told the {chip}'s {cores} Vector cores "
        "and {kib} KiB of UB"
    ),
    # Why a driver's launches do not add up.
    "cut-short": "{why}",
    "too-many-launches": "too many of them differ",
    "larger-not-simulated": "larger ones are simulated only under a budget",
    # The runner's.
    "largest-left-out": "a larger launch, by {case}, was left out: {why}",
    "best-config": "it has the fastest of its {count} autotune configs, by estimate",
    "best-of-some-configs": (
        "it has the fastest of {tried} of its {count} autotune configs, by estimate; "
        "--triton-sim-all-configs tries the rest"
    ),
    # The compiler's.
    "options-dropped": (
        "compiled without {options}, which the offline compiler does not take for this chip: "
        "a real launch may refuse it, or use buffers differently"
    ),
    "feature-turned-off": (
        "to fit {buffer}, the compiler turned off {feature}; before triton-ascend 3.2.2, it "
        "refuses the kernel instead"
    ),
    "quick-sync": (
        "this kernel is very long, so its pipes were synchronized by the compiler's older, quicker "
        "pass. The cycles may be a few percent off; sync_solver=True asks for the newer one"
    ),
    "tiled-division": (
        "this // or % was compiled as a tiled access. As its tile does not start at a constant, "
        "triton-ascend may need the launch option optimize_dynamic_offset=True to do the same"
    ),
    "moved-name": (
        "triton-ascend {release} has no {name}, and refuses this kernel unless your library "
        "adds that: take it from triton.language.extra.cann's extension or libdevice"
    ),
    # The estimator's.
    "unknown-loop-bound": f"a loop bound {_UNKNOWN}; one round was counted",
    "unknown-size": f"a size {_UNKNOWN}; the whole tile was counted",
    "unknown-branch": f"a branch {_UNKNOWN}; the side with more work was counted",
    "unreliable-loop-bound": f"a loop bound {_MADE_UP}; one round was counted",
    "unreliable-size": f"a size {_MADE_UP}; the whole tile was counted",
    "unreliable-branch": f"a branch {_MADE_UP}; the side with more work was counted",
    "unknown-op": "{op} has no cost model; it was charged as a scalar pass",
    "sampled-loop": _SAMPLED_LOOP,
    "sampled-uneven-loop": _SAMPLED_LOOP + _MAY_DIFFER,
    "sampled-grid": _SAMPLED_GRID,
    "sampled-uneven-grid": _SAMPLED_GRID + _MAY_DIFFER,
    "sampled-cores": "extrapolated from {walked} of the {cores} cores that loop over its grid",
    "what-if-too-long": "a what-if took too long and was given up, so a finding may be missing",
    "cures-out-of-time": (
        "there was no time to compile every cure, so a finding may be missing; "
        "raise --triton-sim-timeout"
    ),
    "wait-without-signal": "a wait between Cube and Vector found no signal, and was not timed",
    # A capture's.
    "no-elapsed-time": "elapsed cycles are unknown: there is no trace.json and no logged duration",
    "unknown-chip": "{soc} is an unknown chip, so elapsed cycles assume a clock of {mhz} MHz",
    "unnamed-chip": "the chip is unknown, so elapsed cycles assume a clock of {mhz} MHz",
    "damaged-trace": "{path} {damage}, and was not used",
    "untimed-cores": (
        "not every {core} core has an elapsed time, so the one with most summed cycles is shown"
    ),
    "no-lines": (
        "no source lines: the capture has no line info for the kernel's own code "
        "(Triton-Ascend compiles it in only with TRITON_DISABLE_LINE_INFO=0)"
    ),
    "inclusive-lines": (
        "line cycles are inclusive, from code_exe: a call is charged for its callee too"
    ),
    "unattributed": _UNATTRIBUTED,
    "unattributed-at-least": f"at least {_UNATTRIBUTED}",
    "crash-after-capture": (
        "the application {crash} after this launch had ended; the capture is complete"
    ),
    "lost-cores": (
        f"the capture has {{found}} of the {{needed}} {{core}} cores that ran, {_LOST_EVENTS}"
    ),
    "lost-ends": (
        f"the tables of {{cut}} of its {{cores}} cores stop before the kernel's end, {_LOST_EVENTS}"
    ),
    "no-end": (
        "no core's table has the kernel's END, so its cycles may be too few: msprof drops the "
        "events that it has not parsed when a kernel ends. Profile again with --dump=on"
    ),
    # The simulator's.
    "unclean-exit": "the application {how} after the launch had returned; the capture is complete",
    "simulator-error": "the simulator logged an error, so this may hang or be wrong: {line}",
    "no-950-pipeline": (
        "triton-ascend 3.2.0 compiles for a 950 as for a 910B, so this is not the code that a 950 "
        "runs; use 3.2.1 or later"
    ),
    "options-unknown": "left out launch options that this Triton lacks: {options}",
    "driver-mode-after-replay": "profiled in driver mode ({failure})",
    "driver-mode-for-inputs": f"profiled in driver mode, as {_UNRELIABLE}",
    "replayed-unreliable-inputs": _UNRELIABLE + ", and driver mode gave no profile ({failure})",
    # A device's.
    "measured-on-board": "measured on the device, as the simulator gave no profile ({failure})",
    "board-as-baseline": "measured on the device, as its baseline was",
    "other-device": (
        "its driver ran on this host's {device}, and sized the grid and tiles for that chip, not "
        "for the {soc}. Leave out --triton-sim-soc, or set TRITON_SIM_NPU=0"
    ),
    "no-counters": (
        "only its time was recorded, or the pipes' columns are gone. For busy pipes, profile with "
        "the PipeUtilization metric, which in torch_npu's profiler takes Level1"
    ),
    "counters-failed": "it has no busy pipes, as the launch that counts them failed ({failure})",
    "corrupt-counters": ("impossible counters were left out, in {count} of {runs} launches"),
    "other-chip": "the table's cycles and clock do not fit {soc}: check the name of the chip",
    "no-basic-info": (
        "there is no OpBasicInfo.csv, so the time is the slowest block's, and a lost row would "
        "not show"
    ),
    "some-blocks": "the table has {listed:,} of its {blocks:,} blocks",
    "slow-clock": "the device ran at {current} of its {rated} MHz: it was cold or throttled",
    # A hazard's.
    "other-launch": "this {rule} is in another launch or autotune config, with {settings}",
    # A search's.
    "not-tuned": "not tuned: {why}",
    "no-knobs": "only options were tried: no constexpr sizes a tile that moves, nor the grid",
    "other-job": "faster schedules that may do another job were left out ({count}); in one, {why}",
    "by-heuristic": "triton.heuristics sets {names}: change it there, as it overrides a config",
    "not-confirmed": "one of the best estimates was left out, as the real tool gave {why}",
    # Why a driver's assertions cannot tell whether a kernel is right.
    "nothing-asserted": "no assertion compares the kernel's values with a reference",
    "not-launched-again": "with its launches interpreted, the driver did not launch the kernel",
    "driver-stopped": "the driver gave no verdict ({how})",
    "native-reference": "it compares with {names}, whose values only an NPU computes",
    "not-computed": "it reads values that were too much work to compute",
    "too-costly": "too much work to interpret, in {kernel}; give the test a smaller variant",
    "uninterpretable": "the interpreter cannot run {kernel}: {what}",
    "stray-store": "the kernel stores outside {tensor}, where no assertion looks",
    "only-rounding": (
        "an assertion fails by {error:.1e} of the values, which a device's rounding may not: "
        "{failure}"
    ),
    "fails-widened": "an assertion fails at a size that the test does not have, and may not be "
    "meant for; give it a variant that launches this kernel: {failure}",
    "fails-for-others": "an assertion fails on another kernel's results: {failure}",
    "doubt-cast": "a cast of a float that its new type cannot hold is why an assertion fails. It "
    "passes if the cast saturates, as a device's may: {failure}",
    "doubt-tie": "rounding a tie is why an assertion fails. It passes if ties go to even, as on a "
    "device they may: {failure}",
    "other-order": "with its programs in {order} order, {why}",
    "has-hazard": "its assertions pass, but it has a hazard: {rule}",
    "too-lenient": "its assertions pass even if its results are 1.5 to 3 times too large; "
    "compare them with a reference, more strictly",
    "spoilt-run-stopped": "it passes, but a run with wrong results, to see whether its assertions "
    "notice, did not end: {why}",
    "other-config": "no variant that passed ran under this case's autotune config",
    "unknown-coverage": "this case was not interpreted, and what it does is unknown",
    "uncovered": "no variant that passed does all that this case does: add a small one {what}",
    "no-model": "there is no Model to compare it with, in its own file or its task's",
    "model-failed": "its Model does not run on the CPU ({why})",
    "model-random": "its Model gives other results with another seed, as with dropout",
    "model-ties": "it differs from its Model where a sort has ties, which may go either way",
    "model-only-rounding": "its Model's output is zero but for rounding, so it shows nothing",
    "model-rounding": "it misses Huawei's standard, but by no more than rounding, which differs "
    "on a device: {failure}",
    "model-made-up": "it differs from its Model on made-up integers, which may be no valid input: "
    "{failure}",
    "model-misfit": "it differs from its Model on shrunk inputs, which its kernels do not fit; "
    "list a smaller case",
    "model-other-path": "at sizes that can be interpreted, ModelNew does not launch this kernel",
    "model-sizes-disagree": "it matches its Model with one axis shrunk, and not with another; list "
    "a smaller case: {failure}",
    "model-fixed-size": "it differs from its Model only by the factor by which its inputs were "
    "shrunk, so it may be written for the listed size; list a smaller case",
    "model-inputs": "its results match, but it leaves other values in its inputs than its Model",
    "model-type": "its values match, but it returns {own} where its Model returns {theirs}",
    "model-varied": "it matches its Model only on the listed values: while no input is negative, "
    "or parameters have their initial zeros or ones. On others, {failure}",
    "only-listed-runs": f"{_AT_LISTED_SIZE} runs torch's {{name}} {_NOT_WHEN_SMALL}",
    "only-listed-slices": f"{_AT_LISTED_SIZE} uses only a part of a tensor {_NOT_WHEN_SMALL}",
    "only-listed-part": f"{_AT_LISTED_SIZE} {{verb}} only a part of {{name}} {_NOT_WHEN_SMALL}",
    "only-listed-part-in-all": f"{_AT_LISTED_SIZE} {{verb}} only a part of {{name}} in all its "
    f"launches together, one of them {_NOT_WHEN_SMALL}",
    "only-listed-part-in-loop": f"{_AT_LISTED_SIZE} {{verb}} only a part of {{name}} in all the "
    f"launches {_NOT_WHEN_SMALL}",
    "only-listed-repeats": f"{_AT_LISTED_SIZE} {{verb}} some of {{name}} twice {_NOT_WHEN_SMALL}",
    "only-listed-unread": f"{_AT_LISTED_SIZE} reads less of {{name}} than it has written "
    f"{_NOT_WHEN_SMALL}",
    "uncounted": "it matches its Model on smaller inputs, but it is too much work to count whether "
    "it {verb} all of {name} at {place} at its listed size; list a smaller case",
    "model-fixed-number": "it differs from its Model on shrunk inputs, but still computes with "
    "{number:,}, a listed size, so it may be written for that; list a smaller case",
    "uncounted-launch": "it matches its Model on smaller inputs, but at its listed size the "
    "accesses of a launch at {place} are not known; list a smaller case",
    "model-varied-stopped": "it matches its Model on the listed values, but its run on other "
    "values gave no verdict: {why}",
    "model-one-off": "{share:.0%} of its integers are one off its Model's. Huawei's standard "
    "allows that, but it may be a fault",
    "model-state-unused": "its results match, but {name} differs from its Model's, which Huawei's "
    "standard refuses",
    # How a ModelNew differs from its Model.
    "model-state": "{name} differs from its Model's, though both were built from the same seed: "
    "make the same parameters in the same order",
    "model-outputs": "the number of its outputs is {own}, and that of its Model's is {theirs}",
    "model-shape": "{output} has the shape {own}, and its Model's has {theirs}",
    "model-not-finite": f"NaN or infinity is misplaced in {_ELEMENTS}",
    "model-outliers": f"over 1% of the elements are outside the tolerance: {_ELEMENTS}",
    "model-far-off": f"the error is over the cap in {_ELEMENTS}",
    "model-unequal": f"it differs in {_ELEMENTS}",
    "model-whole": "{output} is {error:.1%} off its Model's as a whole, though its values are "
    "small enough for the absolute tolerance",
    # Why an operator's total is not whole.
    "too-many-steps": "it has too many steps to trace",
    "backward-stopped": "its driver stopped during the backward pass",
    "unknown-steps": "the cost of {names} is not known",
    "mixed-evidence": "its total adds ~{estimated:,} estimated cycles of torch's steps to "
    "{measured:,} measured ones",
    # Why an assertion fails.
    "doubt-booleans": "tl.sum of booleans keeps only one bit: convert them with .to(tl.int32) "
    "before the sum. {failure}",
    "several-suspects": "{failure} (it also reads the results of {others})",
}


def word_note(note: Note) -> str:
    return _place(note) + SENTENCES[note.kind].format_map(note.figures)


def word_failure(reason: Reason) -> str:
    """The reason of a case, which starts with its status."""
    return f"{reason.status}: {word_reason(reason)}"


def word_reason(reason: Reason) -> str:
    """The reason on one line that starts with its stage."""
    if reason.refused_grid and (found := rules.blocker_of(reason)):
        return f"{reason.stage}: {found.rule}: {found.message}"
    if reason.slow_compile:
        return f"{reason.stage}: {_place(reason)}slow compile: {_word_slow(reason.slow_compile)}"
    limit = "tool limit: " if reason.kind == "tool-limit" else ""
    doubt = (
        f" (by {reason.compiler}; the one that you deploy with may differ)"
        if reason.compiler
        else ""
    )
    detail = f"ub-overflow: {word_overflow(reason.overflow)}" if reason.overflow else reason.detail
    before = f"{word_reason(reason.in_replay)}; then in driver mode, " if reason.in_replay else ""
    return f"{before}{reason.stage}: {limit}{_place(reason)}{detail}{doubt}{_hints(reason)}"


def _word_slow(slow: SlowCompile) -> str:
    size = f"{slow.operations:,}" if slow.operations else "too many"
    if slow.is_unrolled:
        why = f"this loop unrolls it to {size} operations"
        fix = "Loop with range in place of tl.static_range, or do more in each step, on whole tiles"
    else:
        why, fix = f"it has {size} operations, most from this line", "Shorten or split the kernel"
    return (
        f"{why}, {_WHY_NOT_WAITED[slow.kind].format(seconds=slow.seconds)}. {fix}. To wait longer, "
        "raise --triton-sim-timeout: past 600, a compile gets a twentieth of it"
    )


def _hints(reason: Reason) -> str:
    logged = f"; the simulator logged: {reason.logged}" if reason.logged else ""
    if reason.cores is None:
        return logged
    return (
        f"{logged}; its {reason.programs:,} programs outnumber the {reason.cores} cores, which the "
        "simulator may not survive: use a smaller grid, or set core_ostd_num in the chip's "
        "pem_config_cloud.toml"
    )


def word_overflow(overflow: Overflow) -> str:
    return (
        f"needs {overflow.needed_bytes} bytes of {overflow.buffer}, "
        f"and {overflow.available_bytes} are available"
    )


def _place(fact: Note | Reason) -> str:
    """`file.py:12: `, to stand before a sentence."""
    return f"{fact.file.rpartition('/')[2]}:{fact.line}: " if fact.file else ""
