"""The demo: a kernel with a fault, and beside it the same kernel once it has been fixed."""
