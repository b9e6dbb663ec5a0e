"""Whether any of torch's operators gets at a tensor's bytes without the stand-in's knowledge.

    python tests/benchmarks/operator_sweep.py [NAME...]

It calls each function in torch's own table of test cases three times: on plain inputs, on deferred
ones, and on tainted wrong ones. Deferred inputs must give the plain result. Tainted ones must give
it too, or else tainted tensors of the same shapes, or a noted guess. It needs `expecttest`.
"""

import contextlib
import itertools
import sys
import warnings

from pytest_triton_sim.standin import composites, deferred, guesses, raw_access, taint, watch
from pytest_triton_sim.standin.limits import LIMITS

import torch  # isort: skip
from torch.testing._internal.common_methods_invocations import op_db  # isort: skip
from torch.utils._pytree import tree_leaves, tree_map  # isort: skip

SAMPLES = 6


def as_deferred(tensor):
    large = torch.ones(LIMITS.large_elements)
    same = torch.where(large[0] == 1, tensor, tensor)
    assert deferred.is_stale(same) or tensor.is_conj()
    return same


def as_tainted(tensor):
    taint.mark(wrong := torch.ones_like(tensor), "skipped")
    return wrong


def outcome(operator, sample, prepare):
    """The call's results, the arguments that it may have changed, and their gradients."""

    def each(value):
        is_plain = isinstance(value, torch.Tensor) and value.layout is torch.strided
        if not is_plain:
            return value
        learns = torch.is_grad_enabled() and value.is_floating_point() and value.requires_grad
        return prepare(value.detach().clone()).requires_grad_(learns)

    args, kwargs = tree_map(each, ((sample.input, *sample.args), sample.kwargs))
    torch.manual_seed(0)
    results, given = tree_leaves(operator(*args, **kwargs)), tree_leaves((args, kwargs))
    learning = (each for each in results if getattr(each, "requires_grad", False))
    for result in (each for each in learning if each.layout is torch.strided):
        result.backward(prepare(torch.full_like(result, 2)), retain_graph=True)
    return [*results, *given, *(getattr(each, "grad", None) for each in given)]


def is_same(true, got):
    if not isinstance(true, torch.Tensor):
        return true == got or true != true
    if true.shape != got.shape:
        return False
    pair = (each.to_dense().double() for each in (true, got))
    return torch.allclose(*pair, rtol=1e-3, atol=1e-4, equal_nan=True)


def is_marked(true, got):
    is_tensor = isinstance(got, torch.Tensor) and got.layout is torch.strided
    return is_tensor and taint.is_tainted(got) and true.shape == got.shape


def faults(operator, sample, true):
    try:
        got = outcome(operator, sample, as_deferred)
        if len(got) != len(true) or not all(map(is_same, true, got)):
            yield "deferred inputs give another result"
    except Exception as error:
        yield f"deferred inputs raise {error!r:.80}"
    guesses.start()
    with contextlib.suppress(Exception):  # Wrong values may be refused.
        got = outcome(operator, sample, as_tainted)
        is_noted = guesses.escaped() is not None
        pairs = zip(true, got, strict=False)
        is_fine = len(got) == len(true) and all(is_marked(*x) or is_same(*x) for x in pairs)
        if not is_fine and not is_noted:
            yield "tainted inputs give another result, unmarked"


def main(names):
    warnings.simplefilter("ignore")
    work = []
    for operator in (each for each in op_db if not names or each.name in names):
        kinds = operator.supported_dtypes("cpu")
        for dtype in [each for each in (torch.float32, torch.int64) if each in kinds][:1]:
            learns = operator.supports_autograd and dtype.is_floating_point
            samples = list(itertools.islice(operator.sample_inputs("cpu", dtype, learns), 200))
            work.append((operator, samples[:: max(1, len(samples) // SAMPLES)]))
    watch.install(defers=True)
    raw_access.install()
    composites.install()
    found, calls, refused = set(), 0, 0
    for mode, (operator, samples) in itertools.product(("enable_grad", "inference_mode"), work):
        for sample in samples:
            with getattr(torch, mode)():
                try:
                    true = outcome(operator, sample, lambda tensor: tensor)
                except Exception:
                    refused += 1
                    continue
                found |= {f"{operator.full_name}: {x}" for x in faults(operator, sample, true)}
                calls += 1
    print(*sorted(found), sep="\n")
    print(f"{len(work)} functions, {calls} calls, {len(found)} faults; {refused} calls did not run")


if __name__ == "__main__":
    main(sys.argv[1:])
