"""What the simulator and board back ends share: running a launch under `msprof op`."""
