"""Traces a driver's calls of operators: which launches and torch operators belong to each.

1. `actions.py` describes a launch, or a call of torch, by the tensors that it reads and writes.
2. `log.py` files each action under the running function of the project's that asked for it.
3. `frames.py` has such a function's record, and says which functions are surely the driver's.
4. `selection.py` decides, once the driver has ended, which of the others were operators.

All but `frames.py` and `selection.py` import torch.
"""
