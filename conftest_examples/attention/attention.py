import torch
import torch_npu  # noqa: F401
import triton
import triton.language as tl


@triton.autotune([triton.Config({"BLOCK": size}) for size in (64, 32, 128, 256)], key=["length"])
@triton.jit
def _attention_fwd(Q, K, V, Out, length, scale, D: tl.constexpr, BLOCK: tl.constexpr):
    rows = tl.arange(0, BLOCK)
    tile = rows[:, None] * D + tl.arange(0, D)[None, :]
    own = tl.program_id(0) * BLOCK * D + tile
    q = tl.load(Q + own)
    peak = tl.full((BLOCK,), float("-inf"), tl.float32)
    total = tl.zeros((BLOCK,), tl.float32)
    out = tl.zeros((BLOCK, D), tl.float32)
    for start in range(0, length, BLOCK):
        scores = tl.dot(q, tl.trans(tl.load(K + start * D + tile))) * scale
        new_peak = tl.maximum(peak, tl.max(scores, axis=1))
        weights = tl.exp(scores - new_peak[:, None])
        fade = tl.exp(peak - new_peak)
        total = total * fade + tl.sum(weights, axis=1)
        out = out * fade[:, None] + tl.dot(weights.to(tl.float16), tl.load(V + start * D + tile))
        peak = new_peak
    tl.store(Out + own, (out / total[:, None]).to(tl.float16))


def attention(q, k, v):
    length, D = q.shape
    out = torch.empty_like(q)
    _attention_fwd[lambda meta: (length // meta["BLOCK"],)](q, k, v, out, length, D**-0.5, D)
    return out
