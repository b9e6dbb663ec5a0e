"""Runs launches on the CPU, in Triton's interpreter with its faults repaired. It needs no torch.

It patches `triton.language` for good, so it is for a process that will compile nothing more.

- `run` is the way in. It takes a `memory`, which knows the buffer behind each address.
- `repairs` patches Triton, with the help of the other modules.
- `values` keeps values true to their types, and `source` gives Python's syntax Triton's meaning.
- `accesses`, `block_pointers` and `reductions` replace those parts of Triton's interpreter.
- `observations` notes what a launch covers, and where a device may differ.
- `ascend` adds Ascend's own operations, and `upstream` offers them under upstream Triton.
"""
