"""Rules, the gate and comparisons. Pure: no I/O and no pytest."""
