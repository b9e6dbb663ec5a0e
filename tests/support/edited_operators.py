"""Generated operators with their tests and fixtures, and edits whose right verdict is known."""

import re
import textwrap
from dataclasses import dataclass

from support.project import HEADER, TEST_HEADER

OPERATOR = """
    from tiles_NUMBER import choose_tile

    PARTS = 1

    @triton.jit
    def _scale_NUMBER(X, Y, n, TILE: tl.constexpr):
        at = tl.program_id(0) * TILE + tl.arange(0, TILE)
        x = tl.load(X + at, mask=at < n)
        tl.store(Y + at, x + x, mask=at < n)

    def scale(x):
        y = torch.empty_like(x)
        tile = choose_tile(x)
        for part, out in zip(x.chunk(PARTS), y.chunk(PARTS)):
            _scale_NUMBER[(triton.cdiv(len(part), tile),)](part, out, len(part), TILE=tile)
        return y
"""
TILES = """
    def choose_tile(x):
        return 4096
"""
FIXTURES = """
    import pytest

    @pytest.fixture
    def rows():
        return 4
"""
TEST = """
    import op_NUMBER

    EXTRA = 0

    @pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
    @pytest.mark.parametrize("width", [4096, 8192])
    def test_scale(rows, width, dtype):
        x = torch.ones(rows * width + EXTRA, dtype=dtype).npu()
        assert torch.equal(op_NUMBER.scale(x), x + x)
"""

# An edit is a list of patterns, each with its replacement in all of an operator's files.

#: Each makes at least one variant of the test much slower, or makes it overflow.
HARMS = {
    "smaller tile": [("return 4096", "return 32")],
    "smaller tile in the wrapper": [(r"= choose_tile\(x\)", "= choose_tile(x) // 128")],
    "smaller tile for one dtype": [("return 4096", "return 4096 if x.itemsize == 4 else 32")],
    "smaller tile for small inputs": [("return 4096", "return 4096 if len(x) > 2**14 else 32")],
    "more launches": [("PARTS = 1", "PARTS = 4")],
    "gather": [(r"X \+ at,", "X + at * at % n,")],
    "overflow for one dtype": [("return 4096", "return 4096 if x.itemsize == 2 else 2**17")],
}
#: Each leaves the test's variants as fast as they were, and adds one that does not compile.
NEW_FAULTS = {
    "overflow at a new size": [
        ("return 4096", "return 4096 if len(x) <= 2**15 else len(x)"),
        (r"\[4096, 8192\]", "[4096, 8192, 65536]"),
    ],
    "overflow for a new dtype": [
        ("return 4096", "return 4096 if x.is_floating_point() else 2**17"),
        (r"\[torch.float32,", "[torch.int32, torch.float32,"),
    ],
}
#: Edits to the operator that change none of its launches.
REFACTORINGS = {
    "comment": [(r"def scale\(x\):", 'def scale(x):\n    """Doubles x."""  # For any dtype.')],
    "renamed variables": [(r"\bat\b", "offsets"), (r"\bpart\b", "piece")],
    "renamed kernel": [(r"_scale_(\d+)", r"_double_\1")],
    "renamed wrapper": [(r"\bscale\(", "double(")],
    "renamed constexpr": [("TILE", "BLOCK")],
}
#: The same, though the operator's code does change.
REWRITES = {
    "new check": [("    y = torch", "    assert x.is_contiguous()\n    y = torch")],
    "other spelling": [("return 4096", "return 1 << 12")],
}
#: Edits to the test and its fixture that change no launch.
TIDYINGS = {
    "renamed test": [("test_scale", "test_twice")],
    "renamed parameter": [("width", "columns")],
    "renamed fixture": [("rows", "height")],
    "reordered values": [("torch.float32, torch.float16", "torch.float16, torch.float32")],
    "ids": [(r"8192\]\)", '8192], ids=["narrow", "wide"])')],
    "new assertion": [(r"\.npu\(\)", ".npu()\n    assert x.ndim == 1")],
    "fixture respelt": [(r"return 4\n", "return 2 + 2\n")],
}
#: Edits to the test and its fixture that change or take away its launches.
RESIZINGS = {
    "other sizes": [(r"\[4096, 8192\]", "[4097, 8193]")],
    "larger sizes": [(r"\[4096, 8192\]", "[16384, 32768]")],
    "a size dropped": [(r"\[4096, 8192\]", "[8192]")],
    "a dtype dropped": [(", torch.float16", "")],
    "constant": [("EXTRA = 0", "EXTRA = 1")],
    "body": [(r" \+ EXTRA", " // 64")],
    "smaller fixture": [(r"return 4\n", "return 1\n")],
    "larger fixture": [(r"return 4\n", "return 16\n")],
}
EDITS = HARMS | NEW_FAULTS | REFACTORINGS | REWRITES | TIDYINGS | RESIZINGS


@dataclass(frozen=True)
class Operator:
    number: int
    #: The names of the edits that a pull request makes, in order.
    edits: tuple[str, ...]

    def write(self, project, is_edited):
        n = self.number
        files = {
            f"op_{n}.py": HEADER + textwrap.dedent(OPERATOR),
            f"tiles_{n}.py": textwrap.dedent(TILES),
            f"tests_{n}/conftest.py": textwrap.dedent(FIXTURES),
            f"tests_{n}/test_{n}.py": TEST_HEADER + textwrap.dedent(TEST),
        }
        files = {name: text.replace("NUMBER", str(n)) for name, text in files.items()}
        for edit in self.edits if is_edited else ():
            for pattern, replacement in EDITS[edit]:
                edited = {name: re.sub(pattern, replacement, text) for name, text in files.items()}
                assert edited != files, (edit, self.edits)
                files = edited
        for name, text in files.items():
            project.write(name, text)

    def row(self, result):
        (row,) = (row for row in result.report["kernels"] if row["file"] == f"op_{self.number}.py")
        return row


def draw(rng, *recipes):
    """An operator for each recipe, which lists the tables to take an edit from.

    Each table's edits are dealt in a random order, so that none repeats before all were used.
    """
    decks = {}

    def deal(table):
        deck = decks.setdefault(id(table), [])
        if not deck:
            deck += rng.sample(list(table), len(table))
        return deck.pop()

    return [Operator(number, tuple(map(deal, tables))) for number, tables in enumerate(recipes)]
