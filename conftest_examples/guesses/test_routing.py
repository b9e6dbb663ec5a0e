from pathlib import Path

import torch
import torch_npu  # noqa: F401
from routing import double_chosen_rows

SNAPSHOT = Path(__file__).with_name("snapshot.pt")


def test_snapshot():
    result = double_chosen_rows(torch.randn(1024, 256, device="npu")).cpu()
    if not SNAPSHOT.exists():
        torch.save(result, SNAPSHOT)
    torch.testing.assert_close(result, torch.load(SNAPSHOT))
