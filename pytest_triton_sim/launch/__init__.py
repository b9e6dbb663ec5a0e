"""One kernel launch as self-contained data, and what can be told from that data alone.

`describe` makes a `Launch` (see `spec`) from a live call, and `rebuild` makes it callable again.
`facts` analyses the kernel's source. `effects`, `tiles` and `knobs` put those facts to use for the
stand-in, the advice and the tuner.
"""
