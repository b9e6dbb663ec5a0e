"""`python -m pytest_triton_sim` is the `triton-sim` command."""

from pytest_triton_sim.cli import main

raise SystemExit(main())
