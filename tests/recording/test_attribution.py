"""What a report says of a kernel is about that kernel, and true."""

import json

from support import needs
from support.project import driver, scale

pytestmark = needs.compiler


def test_a_grid_that_a_device_refuses_is_a_failure(project, monkeypatch):
    project.ops(scale("most", block=1), scale("more", block=1), scale("later", block=1))
    project.tests(
        driver("most", size=65_535),
        driver("more", size=65_536),
        "def test_later(): [ops.later(torch.ones(n)) for n in (16384, 70_000)]",
    )
    result = project.run()
    assert result.statuses == {"_most": "estimated", "_more": "failed", "_later": "failed"}
    (finding,) = result.case("_more")["findings"]
    assert (finding["rule"], finding["value"]) == ("grid-too-large", 65_536)
    assert "tl.program_id(0)" in finding["text"]
    assert result.report["conclusions"][0]["summary"].startswith("_more cannot be launched")
    monkeypatch.setenv("TRITON_ALL_BLOCKS_PARALLEL", "1")
    assert set(project.run().statuses.values()) == {"estimated"}


def test_launches_are_weighed_each_at_its_own_size(project):
    project.ops(scale("often"), scale("once"), scale("mixed"), name="ops.py")
    project.tests("""
        import ops

        def test_often():
            ops.often(torch.ones(16384))
            for _ in range(20): ops.often(torch.randn(8))

        def test_once(): ops.once(torch.ones(2**18))
        def test_mixed(): [ops.mixed(torch.ones(n)) for n in (16384, 2**20)]
    """)
    result = project.run("--triton-sim-exclude=*_mixed")
    often, once = result.case("_often"), result.case("_once")
    assert often["spent"]["cycles"] < once["cycles"] < often["cycles"] * 21
    assert (often["launches"], [each["count"] for each in often["spent"]["distinct"]]) == (
        1,
        [1, 20],
    )
    assert result.report["conclusions"][0]["kernel"] == "ops.py::_once"
    result = project.run("--triton-sim-shapes=small")
    parts = {p["kernel"]: p for total in result.report["totals"] for p in total["parts"]}
    mixed, once = parts["ops.py::_mixed"], parts["ops.py::_once"]
    assert mixed["launches"] == 2
    assert mixed["cycles"] > once["cycles"] > 2 * result.case("_mixed")["cycles"]


def test_made_up_integers_say_so_and_are_unreliable_where_they_steer(project):
    project.ops("""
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
    """)
    lengths = {"name": "lengths", "type": "tensor", "dtype": "int32", "shape": [8]}
    inputs = [{"name": "x", "type": "tensor", "shape": [256]}, lengths]
    project.write("ops.json", json.dumps({"inputs": inputs}))
    result = project.run()
    cases = {name: result.case(name) for name in result.statuses}
    reliable = {name: case["reliable"] for name, case in cases.items()}
    assert reliable == {"_steered": False, "_added": True, "_sized": False}
    for case in cases.values():
        assert any("the values of lengths are made up" in note for note in case["notes"])


def test_an_assertion_in_forward_stops_its_driver(project):
    model = """
        class ModelNew(torch.nn.Module):
            def forward(self, x):
                assert x.ndim == 2, "wants a matrix"
                return {}(x)
    """
    project.ops(scale("a"), model.format("a"), "def get_inputs(): return [torch.ones(8)]")
    script = "if __name__ == '__main__': ModelNew()(torch.ones(8))"
    project.ops(scale("b"), model.format("b").replace("ModelNew", "Net"), name="net.py")
    project.edit("net.py", "return b(x)", f"return b(x)\n{script.replace('ModelNew', 'Net')}")
    result = project.run()
    assert result.statuses == {"_a": "failed", "_b": "failed"}
    assert all("wants a matrix" in row["reason"] for row in result.report["kernels"])


def test_a_test_that_only_shares_a_dispatcher_is_not_blamed(project):
    names = ("a", "b", "inner", "layered", "unimported")
    project.ops(*map(scale, names))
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
    result = project.run()
    assert [name for name, status in result.statuses.items() if status == "failed"] == [
        *("_a", "_inner", "_layered")
    ]
    for name in ("_b", "_unimported"):
        assert "no test, script or ModelNew in the rootdir reaches it" in result.row(name)["reason"]
