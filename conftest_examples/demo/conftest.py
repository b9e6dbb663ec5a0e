"""The demo: an operator with a slow kernel and a needless round trip, and beside it its fix."""
