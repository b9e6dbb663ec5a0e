"""Runs launches on the CPU, in Triton's interpreter with its faults repaired. It needs no torch.

It patches `triton.language` for good, so it is for a process that will compile nothing more.
"""
