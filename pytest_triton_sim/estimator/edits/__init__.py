"""Makes a cure in a copy of a kernel's Triton IR, so that its gain can be had from the compiler.

The user's kernel is never touched, and the copy is only timed.

- `operands` lets tiles go to a product as they were loaded.
- `arithmetic` replaces dear operations with cheaper ones, which differ only for a NaN or in
  the last bit.
"""
