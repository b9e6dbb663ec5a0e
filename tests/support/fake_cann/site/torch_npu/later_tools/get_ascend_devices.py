"""What triton-ascend 3.2.1 and 3.2.2 find on a host without a 950."""

is_compile_on_910_95 = False
