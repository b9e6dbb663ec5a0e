"""The map of UB, on the real compiler."""

from pathlib import Path

from support import needs

pytestmark = needs.compiler


def source(buffer):
    return Path(buffer.file).read_text().splitlines()[buffer.line - 1].strip()


def test_each_tile_has_its_place_and_the_line_that_fills_it(bench, empty):
    body = """
        total = tl.zeros((8, 256), tl.float32)
        at = tl.arange(0, 8)[:, None] * 256 + tl.arange(0, 256)[None, :]
        for start in range(0, n, 2048):
            x = tl.load(X + start + at)
            wide = x.to(tl.float32)
            grown = tl.exp(wide)
            total += grown
        tl.store(Y + at, total)
    """
    x, y = empty(8192, dtype="float16"), empty(2048)
    case = bench(bench.jit(body, "X, Y, n"), (1,), x, y, 8192)
    by_line = {source(each): each for each in case.ub_map.buffers}
    loaded = by_line["x = tl.load(X + start + at)"]
    assert (loaded.size, loaded.element, len(loaded.offsets)) == (4096, "f16", 2)
    assert not loaded.shared
    assert all(each.element == "f16" for each in case.ub_map.buffers if each.line == loaded.line)
    wide, grown = by_line["wide = x.to(tl.float32)"], by_line["grown = tl.exp(wide)"]
    assert (wide.size, wide.offsets) == (8192, grown.offsets)
    assert wide.shared
    assert grown.shared
    assert max(max(each.offsets) + each.size for each in by_line.values()) == case.work.ub_bytes
    assert len(set(case.ub_map.buffers)) == len(case.ub_map.buffers)


def test_only_the_largest_of_many_tiles_are_listed(bench, empty):
    steps = "".join(f"x = x * {n + 2} + tl.load(X + {64 * n} + at)\n" for n in range(24))
    large = "tl.store(X + tl.arange(0, 2048), tl.load(X + 2048 + tl.arange(0, 2048)))"
    body = f"at = tl.arange(0, 64)\nx = tl.load(X + at)\n{steps}tl.store(Y + at, x)\n{large}"
    found = bench(bench.jit(body, "X, Y"), (1,), empty(4096), empty(64)).ub_map
    assert len(found.buffers) == 32
    assert found.smaller > 0
    assert large in map(source, found.buffers)
