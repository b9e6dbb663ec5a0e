"""A Launch gives back what was described."""

import importlib.util
import math
import subprocess
import sys
import textwrap
import types

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import needs

from pytest_triton_sim.launch import describe, rebuild, spec, values
from pytest_triton_sim.launch.effects import effects

pytestmark = needs.compiler

KERNELS = """
import torch
import triton
import triton.language as tl
from triton.language import exp

GAIN: tl.constexpr = 3

@triton.jit
def write(pointer, value):
    tl.store(pointer + 1, value)

@triton.jit
def pair(a: torch.Tensor, b, value, DTYPE: tl.constexpr = tl.float16):
    write(a, exp(tl.load(a)) * GAIN + tl.load(b))

@triton.jit
def scatter(Index, Values, Out, Total):
    places = Out + tl.load(Index)
    write(places, tl.load(Values).to(Out.dtype.element_ty))
    tl.atomic_add(Total, 1)

@triton.jit
def foreign(a):
    tl.store(a, torch.pi + len(SIZES))

SIZES = {"a": 1}
"""


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    path = tmp_path_factory.mktemp("kernels") / "kernels.py"
    path.write_text(KERNELS)
    found = importlib.util.spec_from_file_location("kernels", path)
    found.loader.exec_module(module := importlib.util.module_from_spec(found))
    return module


def stored(kernel, folder, *args, keep_all=True):
    call = describe.bind(kernel, lambda meta: (2,), args, {"multibuffer": False})
    spec.save(describe.describe(call, folder, keep_all=keep_all), folder / "launch.json")
    return spec.load(folder / "launch.json")


views = st.tuples(st.integers(0, 7), st.integers(0, 8), st.integers(1, 3), st.booleans())
plain = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.lists(inner, max_size=3).map(tuple),
    max_leaves=5,
)


@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(st.sampled_from(["float32", "bfloat16", "int64", "bool"]), views, views, plain)
def test_views_of_one_storage_and_plain_values(kernels, tmp_path_factory, dtype, one, two, value):
    import torch

    base = (torch.arange(64) % 5).to(getattr(torch, dtype)).reshape(8, 8)
    a, b = ((base.T if flip else base)[start:stop:step] for start, stop, step, flip in (one, two))
    folder = tmp_path_factory.mktemp("launch")
    launch = stored(kernels.pair, folder, a, b, value)
    tensors = rebuild.rebuild_tensors(launch, folder / "launch.json", "cpu")
    for original, copy in ((a, tensors["a"]), (b, tensors["b"])):
        assert torch.equal(original, copy)
        assert (copy.stride(), copy.storage_offset()) == (
            original.stride(),
            original.storage_offset(),
        )
    assert len(launch.storages) == 1
    assert tensors["a"].untyped_storage().data_ptr() == tensors["b"].untyped_storage().data_ptr()
    assert repr(values.unpack(launch.scalars["value"], None)) == repr(value)


@pytest.mark.parametrize(("stride", "values"), [(2, [3, 5]), (-1, [3, 4, 5, 6, 7])])
def test_a_librarys_own_view_is_a_pointer_too(kernels, tmp_path, stride, values):
    import torch

    base = torch.arange(8.0)
    view = types.SimpleNamespace(
        dtype=base.dtype,
        shape=(2,),
        stride=lambda: (stride,),
        data_ptr=base[3:].data_ptr,
        untyped_storage=base.untyped_storage,
    )
    launch = stored(kernels.pair, tmp_path, view, base, 0)
    rebuilt = rebuild.rebuild_tensors(launch, tmp_path / "launch.json", "cpu")["a"]
    assert (rebuilt.base.tolist(), rebuilt.dtype) == (values, torch.float32)


def test_rebuilding_needs_neither_the_module_nor_torch(kernels, tmp_path):
    import torch

    launch = stored(kernels.pair, tmp_path, torch.ones(2), torch.ones(2), -math.inf)
    assert [function.name for function in launch.functions] == ["pair", "write"]
    assert (launch.grid, launch.options, launch.unbundled) == (
        (2, 1, 1),
        {"multibuffer": False},
        None,
    )
    script = textwrap.dedent("""
        import sys, pathlib
        from pytest_triton_sim.launch import rebuild, spec
        made = rebuild.rebuild(spec.load(pathlib.Path(sys.argv[1])))
        print(made.kernel.cache_key != "", made.kernel.__globals__["GAIN"], made.scalars["value"])
        print(made.scalars["DTYPE"], {"torch", "kernels"} & set(sys.modules))
    """)
    printed = subprocess.check_output(
        [sys.executable, "-c", script, tmp_path / "launch.json"], text=True
    )
    assert printed.split() == ["True", "3", "-inf", "fp16", "set()"]


def test_a_line_within_a_statement_reads_as_the_whole_statement():
    source = "def f(p):\n    if p:  # note\n        x = load(\n            p,\n        )\n"
    function = spec.Function("f", "f.py", 10, source)
    assert [function.statement_at(line) for line in (11, 13)] == ["if p:  # note", "x = load(p)"]


def test_effects_follow_pointers_but_not_loaded_values(kernels):
    found = effects(kernels.scatter)
    assert found.writes == {"Out", "Total"}
    assert found.reads == {"Index", "Values", "Total"}


def test_what_an_output_held_is_no_part_of_a_launch(kernels, tmp_path):
    import torch

    def digest(index, out):
        tensors = torch.tensor([index]), torch.ones(1), torch.tensor([out]), torch.tensor([0])
        return stored(kernels.scatter, tmp_path, *tensors).digest()

    assert digest(0, 1.0) == digest(0, 2.0) != digest(1, 1.0)


def test_what_cannot_be_bundled_or_kept_is_said(kernels, tmp_path, monkeypatch):
    import torch

    assert stored(kernels.foreign, tmp_path, torch.ones(1)).unbundled == "it uses SIZES (dict)"
    monkeypatch.setattr(describe, "LIMITS", describe.KeptDataLimits(launch_bytes=4096))
    launch = stored(kernels.pair, tmp_path, torch.ones(2048), torch.ones(2048), 0)
    assert "16384 bytes, over the limit of 4096" in launch.unreplayable
    assert [storage.blob for storage in launch.storages] == [None, None]


def test_a_launch_knows_whether_it_updates_what_it_reads(kernels, tmp_path):
    import torch

    a, b = torch.ones(4), torch.ones(4)
    assert stored(kernels.pair, tmp_path, a, b, 1).updates_inputs
    assert not stored(kernels.write, tmp_path, a, 1.0).updates_inputs


@pytest.mark.parametrize("fault", ["gaps", "format"])
def test_a_storage_that_the_device_does_not_copy_as_it_lies_is_not_replayed(
    kernels, tmp_path, monkeypatch, fault
):
    import torch

    if fault == "gaps":
        monkeypatch.setattr(torch.UntypedStorage, "cpu", lambda storage: storage[:8])
    else:
        monkeypatch.setattr(torch.Tensor, "is_cpu", False)
        fractal = types.SimpleNamespace(get_npu_format=lambda tensor: 29)
        monkeypatch.setitem(sys.modules, "torch_npu", fractal)
    launch = stored(kernels.pair, tmp_path, torch.ones(4), torch.ones(4), 1)
    assert launch.unreplayable.startswith("a has gaps or a private format")


def test_variables_that_change_the_build_are_part_of_a_launch(kernels, tmp_path, monkeypatch):
    import torch

    before = stored(kernels.write, tmp_path, torch.ones(4), 1.0)
    monkeypatch.setenv("TRITON_ENABLE_LIBDEVICE", "1")
    assert stored(kernels.write, tmp_path, torch.ones(4), 1.0).digest() != before.digest()


def test_an_object_of_tritons_language_is_found_by_identity(monkeypatch):
    import triton.language as tl

    spaces = type("Spaces", (), {"__module__": "triton.language.core"})()
    monkeypatch.setattr(tl.core, "ascend_address_space", spaces, raising=False)
    assert values.unpack(values.pack(spaces, pytest.fail), None) is spaces


def test_a_limit_on_the_cores_makes_another_launch(kernels, tmp_path, monkeypatch):
    import torch

    arguments = kernels.pair, tmp_path, torch.ones(4), torch.ones(4), 1
    unlimited = stored(*arguments)
    monkeypatch.setenv("NPU_DEVICE_LIMIT", "14,28")
    assert stored(*arguments).digest() != unlimited.digest()
