"""What a report says of a kernel is about that kernel, and true. The scenarios share one run."""

import json

import pytest
from support import needs
from support.project import SharedProject, driver, scale

pytestmark = needs.compiler


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    for write in (write_grids, write_repeats, write_made_up, write_assertions, write_dispatcher):
        write(project)
    return project.run("--triton-sim-compiler=3.2.1")  # Its cores do not loop over the grid.


def conclusion(result, operator):
    (found,) = (each for each in result.report["conclusions"] if each["operator"] == operator)
    return found


def write_grids(project):
    project.ops(*(scale(name, block=1) for name in ("most", "more", "later")), name="grids.py")
    project.tests(
        driver("most", module="grids", size=65_535),
        driver("more", module="grids", size=65_536),
        "def test_later(): [grids.later(torch.ones(n)) for n in (16384, 70_000)]",
        name="test_grids.py",
    )


def test_a_grid_that_a_device_refuses_is_a_failure(result):
    statuses = [result.statuses[name] for name in ("_most", "_more", "_later")]
    assert statuses == ["estimated", "failed", "failed"]
    (finding,) = result.case("_more")["findings"]
    assert (finding["rule"], finding["value"]) == ("grid-too-large", 65_536)
    assert "tl.program_id(0)" in finding["text"]
    assert conclusion(result, "grids.py")["summary"].startswith("_more cannot be launched")


def write_repeats(project):
    project.ops(scale("often"), scale("once"), name="repeats.py")
    test = """
        import repeats

        def test_often():
            repeats.often(torch.ones(16384))
            for _ in range(20): repeats.often(torch.randn(8))

        def test_once(): repeats.once(torch.ones(2**18))
    """
    project.tests(test, name="test_repeats.py")


def test_launches_are_weighed_each_at_its_own_size(result):
    often, once = result.case("_often"), result.case("_once")
    assert often["spent"]["cycles"] < once["cycles"] < often["cycles"] * 21
    assert often["launches"] == 1
    assert [each["count"] for each in often["spent"]["distinct"]] == [1, 20]
    assert conclusion(result, "repeats.py")["kernel"] == "repeats.py::_once"


def write_made_up(project):
    operator = """
        @triton.jit
        def _steered(X, Lengths):
            for i in range(tl.load(Lengths)):
                tl.store(X + i * 64 + tl.arange(0, 64), 1.0)

        @triton.jit
        def _added(X, Lengths):
            i = tl.arange(0, 8)
            tl.store(X + i, tl.load(Lengths + i).to(tl.float32))

        @triton.jit
        def _sized(X, n):
            tl.store(X + tl.arange(0, 64), 1.0, mask=tl.arange(0, 64) < n)

        class ModelNew(torch.nn.Module):
            def forward(self, x, lengths):
                _steered[(1,)](x, lengths * 2)
                _added[(1,)](x, lengths)
                _sized[(1,)](x, sum(lengths.tolist()) + 2)
    """
    project.ops(operator, name="listed/made_up.py")
    lengths = {"name": "lengths", "type": "tensor", "dtype": "int32", "shape": [8]}
    inputs = [{"name": "x", "type": "tensor", "shape": [256]}, lengths]
    project.write("listed/made_up.json", json.dumps({"inputs": inputs}))


@pytest.mark.parametrize(
    ("name", "reliable"), [("_steered", False), ("_added", True), ("_sized", False)]
)
def test_made_up_integers_say_so_and_are_unreliable_where_they_steer(result, name, reliable):
    case = result.case(name)
    assert case["reliable"] == reliable
    assert any("the values of lengths are made up" in note for note in case["notes"])


def write_assertions(project):
    model = """
        class {}(torch.nn.Module):
            def forward(self, x):
                assert x.ndim == 2, "wants a matrix"
                return {}(x)
    """
    inputs = "def get_inputs(): return [torch.ones(8)]"
    project.ops(scale("called"), model.format("ModelNew", "called"), inputs, name="generated.py")
    script = "if __name__ == '__main__': Net()(torch.ones(8))"
    project.ops(scale("scripted"), model.format("Net", "scripted"), script, name="net.py")


@pytest.mark.parametrize("name", ["_called", "_scripted"])
def test_an_assertion_in_forward_stops_its_driver(result, name):
    assert result.statuses[name] == "failed"
    assert "wants a matrix" in result.row(name)["reason"]


def write_dispatcher(project):
    project.ops(*map(scale, ("a", "b", "inner", "layered", "unimported")))
    project.write(
        "device.py",
        """
        import ops

        class Device:
            def first(self, x): return ops.a(x), self._helper(x)
            def _helper(self, x): return ops.inner(x)
            def second(self, x): return ops.b(x)
            def third(self, x): return ops.layered(x)

        class Other:
            def used(self, x): return x
            def unused(self, x): return ops.unimported(x)

        DEVICE = Device()

        def layer(x): return DEVICE.third(x)
        """,
    )
    project.tests("""
        from device import DEVICE, layer

        def test_first(): DEVICE.first(1 / 0)
        def test_layer(): layer(1 / 0)
    """)
    project.tests(
        "import absent\nfrom device import Other\ndef test_it(): Other().used(0)", name="test_z.py"
    )


def test_a_test_that_only_shares_a_dispatcher_is_not_blamed(result):
    assert [result.statuses[name] for name in ("_a", "_inner", "_layered")] == ["failed"] * 3
    for name in ("_b", "_unimported"):
        assert result.statuses[name] == "not-triggered"
        assert "no test, script or ModelNew in the rootdir reaches it" in result.row(name)["reason"]
