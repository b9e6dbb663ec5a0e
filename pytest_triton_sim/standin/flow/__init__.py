"""Follows a value that host code has just read, to see whether it can reach a later launch.

It reads the source of the running functions. A value is harmless if all that it can lead to is a
failed assertion, a message, or a local variable that nothing else uses. Anything else, and anything
that cannot be followed, counts as an *escape*. Names of functions and variables play no part.

1. `frames.py`: finds a running function's source, and the expression that it is evaluating.
2. `callees.py`: which calls change nothing.
3. `expressions.py`: follows a value through an expression, with `variables.py` and `carriers.py`.
4. `function.py`: follows it through one function, to an `outcome.py`. `special.py` has variations.
5. `stack.py`: follows it from function to caller.
"""
