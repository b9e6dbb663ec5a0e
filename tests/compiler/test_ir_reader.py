"""Seeded properties of the IR reader, on synthetic IR printed as MLIR prints it."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_triton_sim.compiler.ir import affine, types
from pytest_triton_sim.compiler.ir.reader import ReadError, read

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)

TEXTS = st.lists(
    st.sampled_from(
        ["a", " ", '"', "\\", "\n", "算", "%0", "({", "})", " -> ", " : (", "#loc0", "//", ", "]
    )
).map("".join)
TYPES = st.sampled_from(
    ["i32", "index", "memref<?x4xf16, strided<[?, 1], offset: ?>, #hivm.address_space<ub>>"]
)
OPS = st.recursive(
    st.tuples(st.lists(TYPES, max_size=3), TEXTS, st.integers(1, 9999), st.just([])),
    lambda ops: st.tuples(
        st.lists(TYPES, max_size=3),
        TEXTS,
        st.integers(1, 9999),
        st.lists(st.lists(ops, max_size=3), min_size=1, max_size=2),
    ),
    max_leaves=8,
)


def quoted(text):
    escapes = {b: chr(b) for b in range(32, 127)} | {34: "\\22", 92: "\\\\"}
    return '"' + "".join(escapes.get(b, f"\\{b:02X}") for b in text.encode()) + '"'


def printed(op):
    """Each op uses the last argument of the block around it."""
    lines, aliases = [], []

    def write(op, outer):
        results, text, line, regions = op
        number = len(aliases)
        aliases.append(f'#loc{number} = loc(callsite({quoted(text)}:{line}:1 at "b.py":2:3))')
        count = f":{len(results)}" if len(results) > 1 else ""
        head = (
            f"%{number}{count} = " * bool(results)
            + f'"test.op"({outer}) <{{note = {quoted(text)}, line = {line} : i64}}>'
        )
        returned = results[0] if len(results) == 1 else f"({', '.join(results)})"
        tail = f" : ({'i1' if outer else ''}) -> {returned} loc(#loc{number})"
        for position, region in enumerate(regions):
            lines.append("}, {" if position else f"{head} ({{")
            lines.append(f"^bb0(%x{number}: i8 loc({quoted(text)}:1:1), %arg{number}: i1):")
            for inner in region:
                write(inner, f"%arg{number}")
        lines.append(("})" if regions else head) + tail)

    write(op, "")
    return "\n".join(lines + aliases)


@seeded
@given(OPS)
def test_what_is_printed_is_read_back(op):
    module = read(printed(op))

    def rebuilt(found, outer):
        assert found.operands == outer
        inner, caller = module.frames(found)
        assert caller == ("b.py", 2)
        assert found.integers("line") == [inner.line]
        regions = [
            [rebuilt(each, block.arguments[1:]) for each in block.ops] for block in found.blocks()
        ]
        return [module.types[value] for value in found.results], *inner, regions

    assert rebuilt(module.root, ()) == op


@seeded
@given(OPS, st.data())
def test_damaged_text_raises_nothing_but_a_read_error(op, data):
    text = printed(op)
    start, end = sorted(data.draw(st.integers(0, len(text))) for _ in range(2))
    with contextlib.suppress(ReadError):
        read(text[:start] + text[end:])
    if op[3]:
        with pytest.raises(ReadError):
            read(text[: text.rindex("\n})")])


OPERATORS = {
    "+": lambda a, b: a + b,
    "-": lambda a, b: a - b,
    "*": lambda a, b: a * b,
    "floordiv": lambda a, b: a // (b or 1),
    "ceildiv": lambda a, b: -(-a // (b or 1)),
    "mod": lambda a, b: a % (b or 1),
}
OPERANDS = {"d0": 7, "s0": -12, "s1": 5}
EXPRESSIONS = st.recursive(
    st.sampled_from([*OPERANDS.items(), ("-d0", -7), ("64", 64), ("-3", -3)]),
    lambda each: (
        st.tuples(each, st.sampled_from(sorted(OPERATORS)), each)
        .filter(lambda t: t[2][1] != 0)
        .map(lambda t: (f"({t[0][0]} {t[1]} {t[2][0]})", OPERATORS[t[1]](t[0][1], t[2][1])))
    ),
    max_leaves=8,
)


@seeded
@given(st.lists(EXPRESSIONS, min_size=1, max_size=3))
def test_affine_maps_compute_what_they_say(results):
    text = f"affine_map<(d0)[s0, s1] -> ({', '.join(text for text, _ in results)})>"
    computed = [result(list(OPERANDS.values())) for result in affine.parse(text)]
    assert computed == [value for _, value in results]


def test_products_bind_before_sums():
    (result,) = affine.parse("affine_map<()[s0, s1] -> (s0 - s1 floordiv 4 * 3 - 1)>")
    assert result([100, 9]) == 93


def test_memref_types():
    text = "memref<?x16xbf16, strided<[?, 1], offset: 8>, #hivm.address_space<gm>>"
    assert types.memref(text) == types.MemRef((None, 16), "bf16", "gm")
    assert types.memref("memref<index>").shape == ()
    assert types.memref("i32") is None
