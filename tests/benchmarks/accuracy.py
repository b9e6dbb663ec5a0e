"""Scores the estimates against times from devices, and fits the cost model to them.

    python tests/benchmarks/accuracy.py CLONES... [--table CSV] [--fit] [--advice] [--keep FOLDER]
    python tests/benchmarks/accuracy.py CLONES... --set-aside

CLONES are folders that hold OWNER+NAME for each repository in the table. `--set-aside` scores only
the kernels that the table sets aside, which every other run leaves out. `--fit` fits the constants
in FITTED. `--advice` lists what each sweep's author changed, and its slowest launch's first
finding. `--keep` saves the walks there, to be used again until the walk's code changes.
"""

import argparse
import contextlib
import functools
import gc
import itertools
import math
import multiprocessing
import os
import pickle
import statistics
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import measured_launches
import numpy as np

from pytest_triton_sim.backends.offline import walking
from pytest_triton_sim.backends.offline.checking import account_for_estimate
from pytest_triton_sim.backends.offline.trials import CompiledTrials
from pytest_triton_sim.chips import CHIPS, DEFAULT_SOC
from pytest_triton_sim.compiler.failures import Refusal
from pytest_triton_sim.compiler.fitting import compile_launch
from pytest_triton_sim.compiler.patience import Patience
from pytest_triton_sim.compiler.releases import RELEASES
from pytest_triton_sim.compiler.triton_ir import in_generic_form
from pytest_triton_sim.diagnosis.notes import word_reason
from pytest_triton_sim.diagnosis.rules import ranked
from pytest_triton_sim.diagnosis.sentences import worded
from pytest_triton_sim.estimator.costs import CostModel
from pytest_triton_sim.estimator.estimate import estimate, schedule_launch
from pytest_triton_sim.estimator.explain import explain
from pytest_triton_sim.estimator.operations import scheduling_steps
from pytest_triton_sim.launch import spec

#: The fitted constants. One that the rows say nothing about falls back to the figure here, and
#: not to its fit: the simulator's where there is one, else a neighbour's or a round guess.
FITTED = {
    "launch_cycles": 1000,
    "start_cycles": 362,
    "line_cycles": 64,
    "write_weight": 1,
    "hand_off_weight": 1,
    "signal_cycles": 64,
    "load_rate": 102,
    "load_latency_cycles": 390,
    "burst_cycles": 8,
    "padding_cycles": 64,
    "lone_partial_write_cycles": 8,
    "l1_burst_cycles": 4,
    "fixpipe_burst_cycles": 4,
    "call_cycles": 16,
    "tiled_call_cycles": 32,
    "missed_load_cycles": 100,
}
#: These do not affect the schedule of a block, so it is not made again when they change.
CHIP_WIDE = list(FITTED)[:6]
#: Two times, or two ratios, that are nearer than this count as equal.
SAME = 1.05
#: An error of this much in a log time, or in a pipe's ratio, starts to count as an outlier.
TYPICAL_ERROR = 0.1
#: Launches that take longer to schedule are scored, but left out of the fit to keep it quick.
MOST_STEPS = 100_000
#: This gives a compile ten minutes.
TIMEOUT = 12_000
#: How hard each constant is pulled to its figure in FITTED, and against a long step.
PRIOR_WEIGHT, DAMPING = 0.05, 0.01
#: The change in a constant's log from which slopes are taken, and the steps of a fit.
STEP, ITERATIONS = 0.1, 4

#: Each measurement with its walk. Workers inherit it.
LAUNCHES = []
#: By a row's id, its stored launch's path and its release.
SOURCES = {}


def compile_as_timed(row, launch):
    """Compiles as the row's release, or else as the oldest that takes the launch, since it ran.

    Returns the release's name, and what `compile_launch` does.
    """
    *older, last = [row["compiler"]] if row.get("compiler") else RELEASES

    def compile_as(name):
        Path(name).mkdir()
        patience = Patience(launch, TIMEOUT)
        return name, *compile_launch(launch, row["soc"], RELEASES[name], Path(name), patience)

    for name in older:
        with contextlib.suppress(Refusal):
            return compile_as(name)
    return compile_as(last)


def walk(row, clones, keep):
    """A row's walked launch with its stored launch's path and its release, or why there is none."""
    folder = keep / row["id"]
    if (saved := folder / "walk.pickle").exists():
        return pickle.loads(saved.read_bytes())
    if (path := measured_launches.record(row, clones, folder)) is None:
        return "its source is in no clone"
    os.chdir(tempfile.mkdtemp(dir=folder))
    with Path("log").open("w") as log, contextlib.redirect_stdout(log):
        try:
            launch = spec.load(path)
            release, lowered, compiled = compile_as_timed(row, launch)
            account = account_for_estimate(in_generic_form(lowered.source), launch, path)
            walked = walking.walk(lowered, compiled, launch, path, CHIPS[row["soc"]], account)
        except Refusal as refusal:
            return word_reason(refusal.reason)
    saved.write_bytes(pickle.dumps((walked, path, release)))
    return walked, path, release


def predict(number, settings):
    """A launch's cycles and busy pipes, for each of the settings of the fitted constants."""
    measured, walked = LAUNCHES[number]
    blank = CostModel(CHIPS[measured.soc])
    schedule = functools.cache(lambda own: schedule_launch(walked, replace(blank, **dict(own))))
    results = []
    for constants in settings:
        costs = replace(blank, **constants)
        own = tuple(pair for pair in constants.items() if pair[0] not in CHIP_WIDE)
        cores = estimate(walked, costs, schedule(own)).cores
        cycles = max(core.elapsed for core in cores.values())
        # A device's ratios are of the time for which the core runs.
        busy = {
            (kind, pipe): spent / (cycles - costs.launch_cycles)
            for kind, core in cores.items()
            for pipe, spent in core.busy.items()
        }
        results.append((cycles, busy))
    return results


def predict_all(jobs):
    with multiprocessing.get_context("fork").Pool() as pool:
        return pool.starmap(predict, jobs, chunksize=1)


def errors(measured, cycles, busy):
    """The log error of the time, and those of the ratios, which together weigh as much."""
    of_time = [math.log(cycles / measured.cycles)] if measured.cycles else []
    share = math.sqrt(len(measured.busy) or 1)
    return of_time + [(busy.get(pipe, 0) - ratio) / share for pipe, ratio in measured.busy.items()]


def tabulate(settings):
    """Every error under each of the settings, and its weight in the fit.

    A kernel weighs as the root of its number of errors, so that a long sweep does not decide all.
    """
    quick = [
        number
        for number, (_, walked) in enumerate(LAUNCHES)
        if sum(map(scheduling_steps, itertools.chain(*walked.grid.classes))) <= MOST_STEPS
    ]
    rows, kernels = [], []
    for number, results in zip(quick, predict_all([(n, settings) for n in quick]), strict=True):
        measured = LAUNCHES[number][0]
        rows.append(np.array([errors(measured, *result) for result in results]).T)
        kernels += [measured.kernel] * len(rows[-1])
    counts = Counter(kernels)
    return np.concatenate(rows), np.array([counts[kernel] ** -0.5 for kernel in kernels])


def from_prior(constants):
    return np.log([value / FITTED[name] for name, value in constants.items()])


def loss(constants, error, weight):
    robust = weight @ np.log1p((error / TYPICAL_ERROR) ** 2)
    return robust + PRIOR_WEIGHT * (from_prior(constants) ** 2).sum()


def solve(constants, error, slopes, weight):
    """The step in the logs of the constants that gives least loss, if errors were linear."""
    step, pull = np.zeros(len(constants)), PRIOR_WEIGHT * TYPICAL_ERROR**2
    for _ in range(50):
        weighted = slopes.T * weight / (1 + ((error + slopes @ step) / TYPICAL_ERROR) ** 2)
        curvature = weighted @ slopes + (pull + DAMPING) * np.eye(len(step))
        step = np.linalg.solve(curvature, -pull * from_prior(constants) - weighted @ error)
    return step


def moved(constants, step):
    values = np.array(list(constants.values())) * np.exp(step)
    return dict(zip(constants, values.tolist(), strict=True))


def improve(constants):
    """One step of the fit. The model has kinks, so shorter steps are tried too."""
    nudged = [moved(constants, step) for step in STEP * np.eye(len(constants))]
    table, weight = tabulate([constants, *nudged])
    step = solve(constants, table[:, 0], (table[:, 1:] - table[:, :1]) / STEP, weight)
    trials = [moved(constants, part * step) for part in (0, 0.3, 1)]
    table, weight = tabulate(trials)
    losses = [loss(trial, error, weight) for trial, error in zip(trials, table.T, strict=True)]
    print(f"loss: {losses[0]:.1f} -> {min(losses):.1f}", flush=True)
    return trials[np.argmin(losses)]


def score(title, results, verbose=False):
    timed, pipes = [], []
    for (measured, _), [(cycles, busy)] in zip(LAUNCHES, results, strict=True):
        ratios = {pipe: ratio for pipe, ratio in measured.busy.items() if pipe[0] == "vector"}
        if ratios:
            top = max(ratios, key=lambda pipe: busy.get(pipe, 0))
            pipes.append(ratios[top] * SAME >= max(ratios.values()))
        if measured.cycles:
            timed.append((measured, cycles))
        if verbose and measured.cycles and not 0.5 <= cycles / measured.cycles <= 2:
            print(f"{measured.id}: {cycles / measured.cycles:.2f} of the device's time")
    factors = [max(cycles / m.cycles, m.cycles / cycles) for m, cycles in timed]
    pairs = [
        (mine - other) * (a.cycles - b.cycles) > 0
        for (a, mine), (b, other) in itertools.combinations(timed, 2)
        if a.group == b.group and max(a.cycles / b.cycles, b.cycles / a.cycles) > SAME
    ]
    print(f"{title}: median error {statistics.median(factors):.2f}x", end="")
    tallies = {"within 2x": [f <= 2 for f in factors], "pairs in order": pairs, "top pipe": pipes}
    print("".join(f"; {what} {sum(each)} of {len(each)}" for what, each in tallies.items()))


def advise():
    """Prints the slowest and the fastest launch of each group that does one job in several ways."""
    timed = sorted((pair for pair in LAUNCHES if pair[0].cycles), key=lambda pair: pair[0].group)
    for group, members in itertools.groupby(timed, key=lambda pair: pair[0].group):
        (fast, best), *others = sorted(members, key=lambda pair: pair[0].cycles)
        sizes = [max(each.size for each in w.launch.storages) for _, w in [(fast, best), *others]]
        if len(set(sizes)) > 1 or not others:
            continue
        slow, worst = others[-1]
        before, after = ({"grid": w.launch.grid, **w.launch.scalars} for w in (worst, best))
        changed = [f"{k} {v} -> {after[k]}" for k, v in before.items() if after.get(k, v) != v]
        if not changed:
            continue
        path, release = SOURCES[slow.id]
        trials = CompiledTrials(path, slow.soc, RELEASES[release], Patience(worst.launch, TIMEOUT))
        profile, _ = explain(worst, CostModel(CHIPS[slow.soc]), trials=trials)
        print(f"{group}: {slow.cycles / fast.cycles:.2f}x on the device by {', '.join(changed)}")
        for found in map(worded, ranked(profile.causes, profile.bound)[:1]):
            print(f"    {found.rule} {found.gain or 1:.2f}x: {found.message}; {found.advice}")


def fit():
    constants = {name: getattr(CostModel(CHIPS[DEFAULT_SOC]), name) for name in FITTED}
    for _ in range(ITERATIONS):
        constants = improve(constants)
    print("fitted:", ", ".join(f"{name}={value:.3g}" for name, value in constants.items()))
    score("with those", predict_all([(number, [constants]) for number in range(len(LAUNCHES))]))


def walk_all(table, clones, keep):
    """Fills LAUNCHES and SOURCES, and prints why each other row has no walk."""
    with multiprocessing.get_context("fork").Pool(maxtasksperchild=1) as pool:
        results = pool.map(functools.partial(walk, clones=clones, keep=keep), table, chunksize=1)
    for row, result in zip(table, results, strict=True):
        if isinstance(result, str):
            print(f"{row['id']}: {result}")
        else:
            walked, *SOURCES[row["id"]] = result
            LAUNCHES.append((measured_launches.measurement(row), walked))


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("clones", nargs="+", type=os.path.abspath)
    parser.add_argument("--table", default=measured_launches.TABLE)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--set-aside", action="store_true")
    choice.add_argument("--fit", action="store_true")
    parser.add_argument("--advice", action="store_true")
    parser.add_argument("--keep", type=os.path.abspath)
    given = parser.parse_args()
    gc.set_threshold(100_000)
    os.environ["TRITON_DISABLE_LINE_INFO"] = "0"  # As in the back end.
    table = measured_launches.read_table(given.table, given.set_aside)
    with tempfile.TemporaryDirectory() as scratch:
        walk_all(table, given.clones, Path(given.keep or scratch))
        if not LAUNCHES:
            parser.exit(1, "no launch could be estimated\n")
        print(f"estimated: {len(LAUNCHES)} of {len(table)}")
        results = predict_all([(number, [{}]) for number in range(len(LAUNCHES))])
        score("with the constants in costs.py", results, verbose=True)
        if given.advice:
            advise()
    if given.fit:
        fit()


if __name__ == "__main__":
    main()
