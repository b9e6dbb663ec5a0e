"""Compiles a Launch to the final IR of Huawei's compiler, and parses that IR.

This package knows the compiler's steps, flags and messages, and the syntax of its IR. What the ops
and library calls in that IR mean is known to `estimator/walk/` and `estimator/library/`.

- `fitting` is the way in. It runs `frontend`, which is Triton's part, and then `bisheng`.
- `patience` bounds the time of all that, and `unrolling` says why a kernel is long.
- `ir/`, `allocations` and `overflow` read what those produce.
- `failures` and `gaps` turn errors into reasons.
- `releases` has the defaults of each release of triton-ascend. `precisions`, `locks`,
  `divisions` and `moved_names` know other things that later releases do.
- `toolchain` and `private_env` find the installation.
"""
