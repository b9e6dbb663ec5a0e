import torch
from attention import attention


def test_attention(qkv):
    q, k, v = (tensor.float() for tensor in qkv)
    expected = torch.softmax(q @ k.T / q.shape[1] ** 0.5, dim=1) @ v
    torch.testing.assert_close(attention(*qkv).float(), expected, atol=1e-2, rtol=1e-2)
