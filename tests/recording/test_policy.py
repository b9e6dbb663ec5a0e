"""The choice of drivers, on plain values: no process is started, and no file is read."""

from collections import Counter
from dataclasses import replace

import pytest

from pytest_triton_sim.discovery.drivers import Candidate, Plan
from pytest_triton_sim.discovery.limits import LIMITS
from pytest_triton_sim.discovery.marker import Marker
from pytest_triton_sim.model import Case, Driver, Kernel, Note
from pytest_triton_sim.recording.policy import (
    blame,
    carry_out,
    cases,
    files,
    generated,
    launches,
    tests,
)
from pytest_triton_sim.recording.policy.files import Recording
from pytest_triton_sim.recording.policy.variants import Variant
from pytest_triton_sim.recording.steps import (
    UNCOMPUTED_INPUTS,
    Ending,
    FoundMarker,
    KernelGoal,
    RecordedLaunch,
    RequiredCase,
    Step,
    StepRun,
    SwitchedOffTest,
    Want,
    is_likeliest_driver,
)

IDEAL = LIMITS.ideal_elements
KERNEL = Kernel("ops.py::_k", "_k", "ops.py", 1)
PLACE, OTHER = "/ops.py:1", "/other.py:1"
GOALS = {PLACE: KernelGoal(KERNEL.id, ("test",), ("test",), is_likely=True)}


SMALL, LARGE, ALL = (Want(place=PLACE, shapes=shapes) for shapes in ("small", "large", "all"))
MARKER = Want(marker=("t.py::test", 0))


def launch(elements, place=PLACE, reliable=True, **fields):
    doubts = () if reliable else (Note(UNCOMPUTED_INPUTS),)
    return RecordedLaunch(place, "_k", (), elements, 1, False, doubts, **fields)


def ran(step, *made, outcome="passed", **ending):
    return StepRun(step, list(made), Ending(outcome, **ending))


def collected(*arguments, marker=None, name="test"):
    variants = [
        Variant(f"t.py::{name}[{n}]", f"t.py::{name}", name, each, tuple(each), bool(marker))
        for n, each in enumerate(arguments)
    ]
    return tests.CollectedTest(variants, {0: (marker, variants)} if marker else {})


def sized(*sizes, **options):
    return collected(*({"n": n} for n in sizes), **options)


def launching(step):
    return ran(step, launch(step.shape["n"]))


def steps(*listed, host=launching, goals=GOALS, want=SMALL, may_widen=False):
    """The steps that a file runs, if `host` says what each gives."""
    made = []
    policy = tests.steps_for(replace(want, goal=goals.get(want.place)), listed, may_widen)
    carry_out(policy, lambda step: made.append(step) or host(step))
    return made


def sizes(*listed, **options):
    return [step.shape["n"] for step in steps(*listed, **options)]


def test_variants_grow_from_the_cheapest_until_a_launch_is_large_enough():
    assert sizes(sized(2**20, IDEAL, 64, 64, 8)) == [8, 64, IDEAL]


def test_at_most_eight_variants_run():
    assert sizes(sized(*range(1, 20))) == [*range(1, 9)]


@pytest.mark.parametrize(
    "ending, expected",
    [
        ({"outcome": "timeout"}, [8]),
        ({"outcome": "failed", "out_of_memory": True}, [8]),
        ({"outcome": "failed", "reason": "raise --triton-sim-driver-memory"}, [8, 64]),
    ],
)
def test_no_variant_follows_one_that_ran_out_of_time_or_memory(ending, expected):
    assert sizes(sized(8, 64), host=lambda step: ran(step, **ending)) == expected


def test_an_unreached_kernel_gets_the_widest_affordable_variant_and_then_new_flags():
    shapes = [(8, False), (9, False), (10, True), (512, False), (2**30, False), (11, False)]
    test = collected(*({"n": n, "flag": flag} for n, flag in shapes))
    assert sizes(test, host=ran) == [8, 512, 10]
    assert sizes(test, host=ran, goals={PLACE: replace(GOALS[PLACE], is_likely=False)}) == [8]


def launching_if(condition):
    """A host that launches the kernel only in the steps that meet a condition."""
    return lambda step: launching(step) if condition(step) else ran(step)


def test_a_kernel_behind_a_size_threshold_is_reached():
    shapes = [(128, n) for n in range(128, 148)] + [(8, 4096)]

    def host(step):
        return ran(step, launch(1, PLACE if step.shape["shape"][1] > 2048 else OTHER))

    made = steps(collected(*({"shape": each} for each in shapes)), host=host, want=LARGE)
    assert [step.shape["shape"] for step in made[:2]] == [(128, 128), (8, 4096)]


def test_each_rank_and_axis_is_tried_while_a_kernel_is_unreached():
    forms = [((8,), 0), ((8, 8), 0), ((8, 9), 1), ((8, 8, 8), 0)]
    test = collected(*({"case": form, "dtype": dtype} for form in forms for dtype in "abcd"))

    def host(step):
        return ran(step, launch(IDEAL, PLACE if step.shape["case"] == forms[2] else OTHER))

    *_, last = made = steps(test, host=host)
    assert last.shape["case"] == forms[2]
    assert len(made) > LIMITS.max_misses


def test_only_the_tests_that_lead_to_a_kernel_run():
    listed = sized(4, name="test_other"), sized(8)
    assert sizes(*listed) == [8]
    assert sizes(*listed, host=ran) == [8]


@pytest.mark.parametrize("owners", [(), ("a_fixture",)])
def test_if_no_test_leads_to_a_kernel_each_runs_until_one_launches_it(owners):
    listed = [sized(n, name=f"test_{n}") for n in (4, 8, 16)]
    goals = {PLACE: replace(GOALS[PLACE], owners=owners, leading=owners)}
    host = launching_if(lambda step: step.shape["n"] >= 8)
    assert sizes(*listed, host=host, goals=goals) == [4, 8]


def test_large_shapes_take_the_largest_variant_with_the_flag_that_launches_the_kernel():
    grid = [(n, fast, dtype) for n in (8, 4096) for fast in (True, False) for dtype in range(-3, 0)]
    test = collected(*({"n": n, "fast": fast, "dtype": dtype} for n, fast, dtype in grid))
    host = launching_if(lambda step: step.parameters["fast"] == "False")
    made = steps(test, host=host, want=LARGE)
    assert (4096, "False") in {(step.shape["n"], step.parameters["fast"]) for step in made}


def test_large_shapes_reach_a_kernel_that_only_a_costly_variant_launches():
    host = launching_if(lambda step: step.shape["n"] == 2**30)
    assert sizes(sized(8, 2**30), host=host) == [8]
    assert sizes(sized(8, 2**30), host=host, want=LARGE) == [8, 2**30]


def test_large_shapes_widen_the_largest_variant_that_ran_and_small_ones_the_cheapest():
    test = collected({"rows": 2, "n": 8}, {"rows": 512, "n": 8})

    def host(step):
        return ran(step, launch(IDEAL, PLACE if step.widened else OTHER))

    for want, rows in ((LARGE, 512), (SMALL, 2)):
        *_, last = steps(test, host=host, want=want, may_widen=True)
        assert last.shape == {"rows": rows, "n": 4096}


def test_large_shapes_take_a_small_test_whole_even_if_its_largest_variant_breaks():
    def host(step):
        return ran(step, outcome="failed") if step.shape["n"] == 2**30 else launching(step)

    assert sizes(sized(64, 2**20, 8, IDEAL), want=LARGE) == [8, 64, IDEAL, 2**20]
    assert sorted(sizes(sized(64, 2**20, 8, 2**30), want=LARGE, host=host)) == [8, 64, 2**20, 2**30]


def test_all_shapes_take_every_variant_up_to_a_limit_that_keeps_the_dearest():
    assert sizes(sized(64, 8, IDEAL), want=ALL) == [8, 64, IDEAL]
    taken = sizes(sized(*range(1, 600)), want=ALL)
    assert (len(set(taken)), max(taken)) == (LIMITS.max_all_variants, 599)


def test_a_test_that_launches_only_other_kernels_is_widened_until_it_reaches_this_one():
    def host(step):
        return ran(step, launch(IDEAL, PLACE if step.shape["n"] > 5000 else OTHER))

    *_, last = made = steps(sized(64), host=host, may_widen=True)
    assert [step.widened for step in made] == [0, 4096, 8192]
    assert (last.id, last.note.kind) == ("t.py::test[n=8192]", "widened")
    assert sizes(sized(64), host=host) == [64]
    assert sizes(sized(64), host=ran, may_widen=True) == [64]


def test_a_marker_runs_its_first_variant_that_is_not_skipped_and_a_budget_runs_all():
    def host(step):
        return ran(step, outcome="skipped") if step.shape["n"] == 64 else launching(step)

    assert sizes(sized(64, 32, 8, marker=Marker()), host=host, want=MARKER) == [64, 32]
    assert sizes(sized(64, 32, 8, marker=Marker(max_cycles=9)), host=host, want=MARKER) == [
        64,
        32,
        8,
    ]


def test_variants_that_a_markers_shape_makes_equal_run_once():
    arguments = ({"n": n, "flag": flag} for flag in (True, False) for n in (8, 16))
    made = steps(collected(*arguments, marker=Marker(shape={"n": 4}, max_cycles=9)), want=MARKER)
    assert [step.id for step in made] == ["t.py::test[n=4]", "t.py::test[n=4,flag=False]"]


@pytest.mark.parametrize("n, widened", [(2**20, 0), (8192, 8192)])
def test_a_baselines_variant_runs_alone(n, widened):
    case = RequiredCase("t.py::test[x]", Driver("t.py::test", "test", {"n": str(n)}))
    made = steps(sized(8, IDEAL, 2**20), want=Want(case=case))
    assert [step.shape["n"] for step in made] == [n]
    assert made[-1].widened == widened


def test_a_shrunk_step_is_built_from_the_marker_and_keeps_its_identity():
    test = sized(8, marker=Marker(shape={"n": (256, 8)}))
    (first,) = steps(test, host=ran)
    (again,) = tests.repeated_step([test], replace(first, shape={"n": [256, 8]}, shrunk=2))
    assert again == replace(first, shape={"n": (64, 8)}, shrunk=2)


def test_a_generated_operator_takes_its_baselines_inputs_or_else_those_of_the_wanted_size():
    def choose(want):
        return list(generated.choose_inputs(want, "op.py", [[1], [2], [3]], [0, 9, 5]))

    assert [choose(SMALL), choose(LARGE), choose(ALL)] == [[2], [1, 2, 0], [1, 2, 0]]
    assert choose(Want(case=RequiredCase("op.py::ModelNew[case 1]"))) == [0]


def test_past_the_limit_a_launch_is_stored_only_if_it_could_be_a_case_or_is_required():
    def stores(new, count=LIMITS.max_launches, required=()):
        return launches.should_store(Step("a", "test"), new, [launch(64)] * count, required, False)

    assert stores(launch(8), count=LIMITS.max_launches - 1)
    assert not stores(launch(8))
    assert stores(launch(128))
    assert stores(launch(8, specialization="other"))
    assert stores(launch(8), required=[RequiredCase("a", has_total=True)])


def test_a_script_is_stopped_only_in_a_long_loop_with_every_kernel_recorded():
    assert launches.should_stop_script(Counter({PLACE: 1001}), [PLACE])
    assert not launches.should_stop_script(Counter({PLACE: 1000}), [PLACE])
    assert not launches.should_stop_script(Counter({PLACE: 1001}), [PLACE, OTHER])


def candidate(file, distance=1, kind="test"):
    return Candidate(file, kind, distance, ("test",), leading=("test",))


def step_in(file, **fields):
    return Step(f"{file}::test", "test", owner="test", function=f"{file}::test", **fields)


def search(runs, candidates=None, markers=(), baseline=(), same_named=(), **fields):
    """Searches files that give these `runs`, by name."""
    query = cases.KernelQuery(
        KERNEL,
        PLACE,
        [candidate(file) for file in runs] if candidates is None else candidates,
        {marker: candidate(marker.file) for marker in markers},
        baseline,
        lambda: same_named,
        **fields,
    )
    return carry_out(
        cases.search(query), lambda order: Recording(order[0], runs[order[0].file], goals=GOALS)
    )


def launched(**elements):
    return {file: [ran(step_in(file), *map(launch, each))] for file, each in elements.items()}


def explored(result):
    return "".join(recording.candidate.file for recording in result.explored)


def chosen(result):
    return [choice.size for choice in result.choices]


def test_a_few_files_are_all_searched_for_the_launch_nearest_the_ideal():
    result = search(launched(a=[8], b=[2**20, 2**13], c=[64]))
    assert (explored(result), chosen(result)) == ("abc", [2**13])
    assert explored(search(launched(a=[8], b=[IDEAL], c=[64]))) == "ab"


def test_of_many_files_the_first_that_launches_will_do_and_four_are_tried():
    assert explored(search(launched(a=[], b=[8], c=[IDEAL], d=[]))) == "ab"
    result = search(launched(a=[], b=[], c=[], d=[], e=[8]))
    assert (explored(result), result.has_untried_files) == ("abcd", True)


def test_for_large_shapes_the_search_goes_on_while_cores_are_idle():
    def files(*programs):
        made = (launch(n * 100, programs=n, cores=48) for n in programs)
        return {name: [ran(step_in(name), each)] for name, each in zip("abcd", made, strict=True)}

    result = search(files(4, 64, 512, 8), shapes="large")
    assert (explored(result), chosen(result)) == ("ab", [6400, 400])


def test_the_simulator_gets_a_grid_that_fits_the_chip_if_there_is_one():
    runs = {"a": [ran(step_in("a"), launch(IDEAL, programs=49, cores=48), launch(64, cores=48))]}
    assert chosen(search(runs)) == [IDEAL]
    assert chosen(search(runs, prefers_small_grids=True)) == [64]


def test_a_file_whose_tests_launch_the_kernel_does_not_run_as_a_script():
    candidates = [candidate("a"), candidate("a", kind="script"), candidate("b")]
    assert explored(search(launched(a=[8], b=[8]), candidates)) == "ab"


def test_a_tests_own_shape_and_computed_inputs_count_for_more_than_size():
    widened = ran(step_in("a", widened=4096), launch(IDEAL))
    unreliable = ran(step_in("a"), launch(IDEAL // 2, reliable=False))
    assert chosen(search({"a": [widened, unreliable]})) == [IDEAL // 2]
    assert chosen(search({"a": [widened, unreliable, ran(step_in("a"), launch(8))]})) == [8]


def test_only_the_first_two_files_that_lead_to_a_kernel_are_likely():
    found = (candidate("a"), candidate("b", distance=None), candidate("c"))
    goals = files.goals_by_driver(Plan({KERNEL.id: found}), {KERNEL.id: PLACE})
    assert [goals[file, "test"][PLACE].is_likely for file in "abc"] == [True, False, False]


def marker_of(file, *kernels):
    return FoundMarker(file, "", kernels, f"{file}::test", 0, None)


def test_a_marker_is_shown_by_its_largest_launch_and_ends_the_search():
    runs = {"m": [ran(step_in("m", marker_index=0), launch(IDEAL), launch(2**20))]}
    result = search(launched(a=[IDEAL]) | runs, markers=[marker_of("m", "_k")])
    assert (explored(result), chosen(result)) == ("", [2**20])


def test_a_bare_name_means_the_kernel_of_that_name_that_the_test_launches():
    runs = {"m": [ran(step_in("m", marker_index=0), launch(8, OTHER))]}
    assert chosen(search(runs, [], [marker_of("m", "_k")], same_named=[OTHER])) == []
    assert chosen(search(runs, [], [marker_of("m", KERNEL.id)], same_named=[OTHER])) == [0]


def test_a_baselines_case_is_added_and_is_followed_when_its_test_is_renamed():
    runs = launched(a=[IDEAL // 2]) | {"b": [ran(step_in("b", digest="same"), launch(8))]}
    old = Case("b::test", "estimated", driver=Driver("b::test", "test"))
    result = search(runs, baseline=[(old, candidate("b"))])
    assert (explored(result), chosen(result)) == ("ab", [IDEAL // 2, 8])
    old = Case("gone", "estimated", driver=Driver("gone", "test", digest="same"))
    assert chosen(search(runs, baseline=[(old, None)])) == [IDEAL // 2, 8]


def test_a_timeout_is_followed_by_the_next_smaller_launch_of_any_file():
    result = search(launched(a=[8, 2**13], b=[64]))
    smaller = cases.after_timeout(result.choices[0], result.explored)
    smallest = cases.after_timeout(smaller, result.explored)
    assert (smaller.size, smallest.size) == (64, 8)
    assert cases.after_timeout(smallest, result.explored) is None


@pytest.mark.parametrize("n, shrunk", [(64, 1), (16, None)])
def test_a_markers_timeout_is_followed_by_its_shape_halved_while_that_changes_it(n, shrunk):
    run = ran(step_in("a", marker=Marker(shape={"n": n}), shape={"n": n}), launch(n))
    recording = Recording(candidate("a"), [run, ran(step_in("a"), launch(4))])
    step = cases.after_timeout(cases.largest(recording, run, PLACE), ())
    assert (step and step.shrunk) == shrunk


def test_only_the_likeliest_driver_is_blamed():
    broke, passed = ran(step_in("a"), outcome="failed"), ran(step_in("b"))
    assert blame.why_not_launched("_k", PLACE, search({"a": [broke], "b": [passed]})) is broke
    further = search({"b": [], "a": [broke]}, [candidate("b"), candidate("a", distance=2)])
    assert [each.runs for each in blame.why_not_launched("_k", PLACE, further).tried] == [
        [],
        [broke],
    ]


def test_a_file_that_only_imports_the_kernels_module_is_not_blamed():
    broke = ran(Step("a", "import"), outcome="failed")
    why = blame.why_not_launched(
        "_k", PLACE, search({"a": [broke]}, [Candidate("a", "test", None)])
    )
    assert why.tried == []


def test_a_switched_off_test_and_a_kernel_of_the_same_name_are_named():
    other = ran(replace(step_in("a"), owner="test_other"), launch(8, OTHER), outcome="failed")
    recording = Recording(candidate("a"), [other], switched_off=[SwitchedOffTest("test", ())])
    why = blame.why_not_launched("_k", PLACE, cases.SearchResult([], [], [recording]))
    assert (why.tried[0].switched_off, why.same_named_files) == ("test", {"/other.py"})


def test_only_a_fallback_test_is_stopped_in_a_long_loop():
    step, long = replace(step_in("a"), owner="test"), LIMITS.long_loop_launches + 1
    fallback = GOALS[PLACE]
    assert not is_likeliest_driver(step.owner, [fallback])
    assert is_likeliest_driver(step.owner, [replace(fallback, is_first=True)])
    assert launches.should_stop_test(step, long, False, [])
    assert not launches.should_stop_test(step, long - 1, False, [])
    assert not launches.should_stop_test(step, long, True, [])
    assert not launches.should_stop_test(replace(step, marker=Marker()), long, False, [])


def test_a_guess_in_a_helper_that_checks_results_hides_no_launch():
    def guessing(file, decides=True):
        run = ran(step_in("a"), replace(launch(8, OTHER), callers=("/other.py:5", "/test.py:1")))
        guess = Note("guessed-skipped", {}, file, 7)
        run.ending = replace(run.ending, guess=guess, deciding_guess=guess if decides else None)
        return run

    assert blame.find_hiding_guess(guessing("/test.py"))
    assert blame.find_hiding_guess(guessing("/compare.py")) is None
    assert blame.find_hiding_guess(guessing("/test.py", decides=False)) is None
