"""How long a library takes, beside another release: cold, unchanged, in a new job, after an edit.

    python tests/benchmarks/speed.py RELEASE CHECKOUT GLOB...

RELEASE is a folder with that release's source, as `git worktree add` makes it. The rest is as for
`library.py`. It works in a copy of the checkout.
"""

import ast
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from library import matching, measured, run

EDITS = 5
REPEATS = 3


def edit(path, line):
    """Adds a statement to the function at a line, and returns what the file held before."""
    before = path.read_bytes()
    functions = (n for n in ast.walk(ast.parse(before)) if isinstance(n, ast.FunctionDef))
    last = min((n for n in functions if n.lineno >= line), key=lambda n: n.lineno).body[-1]
    lines = before.splitlines(keepends=True)
    lines.insert(last.lineno - 1, b" " * last.col_offset + b"edited = 1\n")
    path.write_bytes(b"".join(lines))
    return before


def check_out(checkout, copy):
    shutil.rmtree(copy, ignore_errors=True)
    ignored = shutil.ignore_patterns(".git", "__pycache__")
    shutil.copytree(checkout, copy, ignore=ignored, copy_function=shutil.copy)


def as_if_installed_again():
    """Gives every installed file a new time of change, and leaves all else about it."""
    for folder in (Path(each) for each in sys.path if each.endswith("site-packages")):
        for path in folder.rglob("*"):
            if path.is_file() and not path.is_symlink():
                path.chmod(path.stat().st_mode)


def keep_only_the_cache(work):
    for path in work.iterdir():
        if path.is_dir() and path.name != "cache":
            shutil.rmtree(path)


def main(release, checkout, *globs):
    scratch = Path(tempfile.mkdtemp(prefix="triton-sim-speed-"))
    check_out(checkout, copy := scratch / "copy")
    paths, sources = matching(copy, globs), {"old": Path(release).resolve(), "new": None}

    def both(*arguments, repeats=1, reports=True, **variables):
        """The other release's seconds, this one's, and this one's report."""
        times = {name: [] for name in sources}
        variables["PYTHONDONTWRITEBYTECODE"] = ""
        for _ in range(repeats):
            for name, source in sources.items():
                seconds, report = run(
                    copy, scratch / name, *arguments, source=source, reports=reports, **variables
                )
                times[name].append(seconds)
        return *map(statistics.median, times.values()), report

    def show(name, old, new, *_):
        print(f"{name}: {old:.1f} s before, {new:.1f} s now, {old / new:.2f}x as fast", flush=True)

    *times, report = both(*paths)
    show(f"cold, {len(measured(report))} kernels", *times)
    show("unchanged", *both(*paths, repeats=REPEATS))
    show("unchanged, without a report", *both(*paths, repeats=REPEATS, reports=False))

    rows, edits = list(measured(report).values()), []
    for row in (rows[(2 * n + 1) * len(rows) // (2 * EDITS)] for n in range(EDITS)):
        before = edit(copy / row["file"], row["line"])
        *times, edited = both("-n0", row["id"])
        (copy / row["file"]).write_bytes(before)
        assert not measured(edited)[row["id"]]["cases"][0]["cached"]
        edits.append(times)
        show(f"  {row['name']} edited", *times)
    show("one kernel edited, the medians", *map(statistics.median, zip(*edits, strict=True)))

    both(*paths)  # The cache is now as the last job would have left it.
    check_out(checkout, copy)
    as_if_installed_again()
    for name in sources:
        keep_only_the_cache(scratch / name / "work")
    show("a new job", *both(*paths, GITHUB_RUN_ID="2"))
    print(f"reports and logs: {scratch}")


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[3:] else sys.exit(__doc__)
