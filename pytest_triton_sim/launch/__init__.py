"""One kernel launch as self-contained data: describe it, store it, rebuild it."""
