"""What the analysis of a kernel's source finds of its use of memory and of its loops."""

from dataclasses import replace

import pytest
from support.source_launches import launch_of
from support.tile_kernels import GRID, LOOP, launch


def facts(body, **changes):
    return launch(body, **changes).facts


def tensors(names):
    return "".join(sorted(names & {"W", "X", "Y"}))


@pytest.mark.parametrize(
    ("body", "reads", "writes"),
    [
        ("put(Y + fetch(W, 0), fetch(X, 0).to(Y.dtype.element_ty))", "WX", "Y"),
        ("tl.atomic_add(Y, tl.load(X))", "XY", "Y"),
        ("p = X\nx = tl.load(p)\np = Y\ntl.store(p, x)", "X", "Y"),
        ("p = X\nif n > 1:\n    p = Y\ntl.store(p, 0)", "", "XY"),
        ("p = X\nif n > 1:\n    p = Y\n    return\ntl.store(p, 0)", "", "X"),
        ("tl.store(tl.where(n > 1, X, Y if n else W), 0)", "", "WXY"),
        ("p, q = X, Y\nfor _ in range(n):\n    tl.store(p, 0)\n    p, q = q, p", "", "XY"),
        ("p = X\nwhile n > 0:\n    p = Y\ntl.store(p, 0)", "", "XY"),
        ("for i in tl.static_range(2):\n    if i:\n        put(p, 0)\n    p = Y", "", "Y"),
        ("for p in (X, Y):\n    tl.store(p, 0)", "", "XY"),
        ("both = (X, Y)\ntl.store(both[1], tl.load(both[0]))", "X", "Y"),
        ("both = [X, X]\nboth[1] = Y\ntl.store(both[n], 0)", "", "XY"),
        ("moved = [p + 1 for p in (X, Y)]\ntl.store(moved[0], 0)", "", "XY"),
        ("put(*(Y, 0))", "", "Y"),
        ("put(values=tl.load(X), pointer=Y)", "X", "Y"),
        ("tl.store(value=tl.load(X), pointer=Y)", "X", "Y"),
        ("write = put if n else tl.store\nwrite(Y, 0)", "", "Y"),
        ("language = tl\nlanguage.store(Y, 0)", "", "Y"),
        ("with tl.scope():\n    (p := Y).store(0)\n    tl.load(p)", "Y", "Y"),
        ("tl.make_tensor_descriptor(Y, [n], [1], [B]).store([0], X.load([0]))", "X", "Y"),
        ("tl._experimental_descriptor_store(Y, 0, [0])", "", "Y"),
        ("Y.scatter(0, 0, 0)", "", "Y"),
        ("al.custom('scale', 2, out=Y)", "Y", "Y"),
        ("tl.inline_asm_elementwise('st', '', [Y], tl.int32, False, 1)", "Y", "Y"),
        ("tl.inline_asm_elementwise('ld', '', [X], tl.int32, is_pure=True, pack=1)", "X", ""),
        ("put(tl.reshape(shape=(4,), input=Y), 0)", "", "Y"),
        ("write = Y.store\nwrite(0)", "Y", "Y"),
        ("both = [X]\nfor _ in tl.static_range(2):\n    both.append(Y)\nput(both[n], 0)", "", "XY"),
        ("n(X, 0)", "X", "X"),  # A function that is passed in may do anything.
        ("kernel(X)", "X", "X"),
        ("store_size(X)", "X", ""),  # A function that is not compiled writes nothing.
    ],
)
def test_effects(body, reads, writes):
    found = facts(body).effects
    assert (tensors(found.reads), tensors(found.writes)) == (reads, writes)


@pytest.mark.parametrize(
    ("condition", "writes"),
    [
        ("not FLAG", "X"),
        ("FLAG and n > 0", "Y"),
        ("B and A == 16", "X"),
        ("FLAG or B != 128", "Y"),
        ("FLAG or n > 0", "XY"),
        ("4096 % B == 0", "XY"),  # Another size would go the other way.
    ],
)
def test_a_launch_takes_only_the_branches_that_its_flags_allow(condition, writes):
    for body in (
        f"p: tl.tensor = X if {condition} else Y\nput(p, 0)",
        f"if {condition}:\n    p, *_ = X, 0\nelse:\n    p = Y\nput(p, 0)",
    ):
        assert tensors(facts(body).effects.writes) == writes


def test_a_helper_may_return_one_of_several_tuples():
    found = launch_of(
        """
        def kernel(X, Y, W):
            source, target = pick(X, Y, W)
            tl.store(target, tl.load(source))

        def pick(a, b, c):
            if tl.program_id(0):
                return a, b
            return a, c
        """
    ).facts.effects
    assert (found.reads, found.writes) == ({"X"}, {"Y", "W"})


def test_functions_are_known_by_what_they_are_bound_to():
    own = launch_of(
        """
        def kernel(X, Y, W, ACT: tl.constexpr):
            keep(Y, utils.dot(X))
            ACT(W)

        def read(pointer, shift=1, *rest):
            return tl.load(pointer + shift)
        """,
        ACT={"kind": "function", "index": 1},
    )
    names = {
        "keep": {"kind": "triton", "module": "triton.language", "text": "store"},
        "utils": {"kind": "module", "members": {"dot": {"kind": "function", "index": 1}}},
    }
    own = replace(own, functions=(replace(own.kernel, globals=names), *own.functions[1:]))
    assert (own.facts.effects.reads, own.facts.effects.writes) == ({"X", "W"}, {"Y"})
    assert not own.multiplies


def test_a_keyword_only_parameter_has_its_default():
    found = launch_of(
        """
        def kernel(Y):
            apply(Y)

        def apply(pointer, *, action=tl.store):
            action(pointer, 0)
        """
    )
    assert found.facts.effects.writes == {"Y"}


@pytest.mark.parametrize(
    ("address", "makes_pointers"),
    [
        ("tl.load(W).to(tl.pointer_type(tl.int8))", True),
        ("tl.load(W).to(Y.dtype) + tl.arange(0, B)", True),
        ("tl.cast(tl.load(W), POINTER)", True),
        ("n.to(tl.pi32_t)", True),
        ("tl.load(W).to(INDEX) + Y", False),
        ("Y[0] + tl.load(W).to(tl.int64)", False),
    ],
)
def test_pointers_from_numbers(address, makes_pointers):
    assert facts(f"put({address}, 0)").effects.makes_pointers == makes_pointers


def test_a_long_chain_of_pointers():
    found = facts(GRID + "Y += n\n" * 1500 + "put(Y + at, x)")
    assert found.sizes["B"].tensors == {"X", "Y"}


@pytest.mark.parametrize(
    ("address", "gathers"),
    [
        ("at % n", False),
        ("tl.load(W) + at % n", False),
        ("tl.sum(tl.load(W + at)) + at % n", False),
        ("tl.load(W + at)", True),
        ("fetch(W, at)[:, None] * n + tl.arange(0, A)", True),
        ("(x * n).to(tl.int32)", True),
        ("tl.cumsum(x > 0, 0)", True),
    ],
)
def test_a_gather_takes_its_addresses_from_a_loaded_tile(address, gathers):
    found = facts(GRID + f"place = {address}\ny = tl.load(X + place)\ntl.store(Y + at, y)")
    assert [found.gathers_at(0, line) for line in (6, 7)] == [gathers, False]
    assert found.gathers_at(0, 2) == gathers  # That line makes no access.


@pytest.mark.parametrize(
    ("rest", "is_recurrent"),
    [
        ("total = total * 0.9 + x\n    put(Y + at, total)", True),
        ("x += total\n    total += tl.sum(x)\n    tl.store(Y + at, x)", True),
        ("total += x\ntl.store(Y + at, total)", False),
        ("total = x\n    total += 1\n    tl.store(Y + at, total)", False),
        ("Y += B\n    pid += 1\n    tl.store(Y, x + pid)", False),
    ],
)
def test_a_recurrence_stores_what_it_carries(rest, is_recurrent):
    assert facts(f"{LOOP}    {rest}").is_recurrent_at(0, 6) == is_recurrent


@pytest.mark.parametrize(
    ("body", "pointers", "indices"),
    [
        ("put(n * 2 + Y, fetch(X, tl.load(W) * n))", "WXY", "W"),
        ("for _ in range(tl.load(W)):\n    tl.zeros((B,), X.dtype.element_ty)", "WX", "W"),
        ("tl.store(Y, tl.load(X), mask=tl.arange(0, B) < tl.load(W))", "WXY", "W"),
        ("tl.store(Y + tl.argmax(tl.load(X), 0), tl.load(W).to(tl.int64))", "WXY", "W"),
    ],
)
def test_pointers_and_indices(body, pointers, indices):
    found = facts(body)
    assert (found.pointers, found.indices) == (set(pointers), set(indices))


@pytest.mark.parametrize(
    ("tile", "combined"),
    [
        ("tl.sum(x, 0)", "A"),
        ("tl.sum(x)", "AB"),
        ("tl.sum(x, n)", "AB"),
        ("tl.sum(tl.permute(x, (1, 0)), 0)", "B"),
        ("tl.sum(tl.permute(x, n, 0), 0)", "AB"),
        ("tl.sum(tl.expand_dims(x, 0), 1)", "A"),
        ("tl.sum(tl.ravel(x), 0)", "AB"),
        ("tl.sum(tl.join(x, x), -1)", ""),
        ("tl.sum(tl.split(tl.join(x, x))[0], -1)", "B"),
        ("tl.sum(tl.extract_slice(x, (0, 0), (A, 8), (1, 1)), 1)", ""),
        ("tl.sum(tl.broadcast_to(x, x.shape), 0)", "AB"),
        ("tl.get_element(x, (0, 0))", "AB"),
    ],
)
def test_the_axes_that_a_reduction_combines(tile, combined):
    square = "rows, columns = lanes(tl.program_id(0) * A, A), lanes(tl.program_id(1) * B, B)\n"
    square += "at = rows[:, None] * n + columns\nx = tl.load(X + at)\n"
    sizes = facts(square + f"tl.store(Y + at, {tile})").sizes
    assert "".join(name for name in sizes if sizes[name].changes_results) == combined


def test_a_sum_of_hundreds_of_terms_is_read():
    terms = " + ".join(["tl.load(X)", *["1"] * 400])
    assert facts(f"tl.store(Y, {terms})").pointers == {"X", "Y"}


@pytest.mark.parametrize(
    ("body", "skipped"),
    [
        ("tl.store(Y, tl.load(X), mask=n > 1)", ""),
        ("x = tl.load(X)\ntl.store(Y, x, mask=x > 0)\ntl.store(W, x)", "Y"),
        ("if tl.load(X) > 0:\n    tl.store(Y, 1)", "Y"),
        ("for i in range(tl.load(X)):\n    tl.store(Y + i, 1)", "Y"),
        ("tl.store(Y + tl.load(X), 1)", "Y"),
    ],
)
def test_values_may_decide_which_elements_are_stored(body, skipped):
    assert tensors(facts(body).written_by_values) == skipped


def test_a_kernel_that_reads_one_tensor_at_two_places_is_not_elementwise():
    at = "at = tl.arange(0, 8)\n"
    assert facts(at + "tl.store(Y + at, tl.load(X + at) + tl.load(W + at))").is_elementwise
    assert not facts(at + "tl.store(Y + at, tl.load(X + at) + tl.load(X + at + n))").is_elementwise
