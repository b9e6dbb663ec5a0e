"""A generated operator: `ModelNew` is the driver, and the task file beside it has the inputs.

There is no test. The smallest case of `swish_torch.json` is the one that is run.
"""
