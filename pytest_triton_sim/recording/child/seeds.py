"""Makes every random generator give the same numbers in each run, seeded by the driver or not."""

from __future__ import annotations

import os
import random
import sys
from typing import Any

from pytest_triton_sim.standin import callers
from pytest_triton_sim.standin.imports import when_imported

#: Takes the place of the system's entropy.
_entropy = random.Random(0)


def reseed() -> None:
    _entropy.seed(0)
    random.seed(0)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(0)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


def install() -> None:
    """Gives generators that ask the system for a seed the next one of a fixed sequence.

    Names of temporary files, `uuid4` and `secrets.token_hex` stay random, or runs would collide.
    """
    real_seed, real_urandom = random.Random.seed, os.urandom

    def seed(generator: random.Random, a: Any = None, version: int = 2) -> None:
        if a is None and callers.module_of(_asker()) != "tempfile":
            a = _entropy.getrandbits(128)
        real_seed(generator, a, version)

    def urandom(size: int, /) -> bytes:
        return real_urandom(size) if callers.is_python(_asker()) else _entropy.randbytes(size)

    random.Random.seed = seed  # type: ignore[assignment,method-assign]
    random.seed = vars(random)["_inst"].seed
    # Python seeds each fork anew. The parent moves on, so that no two forks draw the same.
    os.register_at_fork(before=_entropy.random, after_in_child=random.seed)
    # `SystemRandom` draws by this, and numpy takes its seeds from one.
    vars(random)["_urandom"] = _entropy.randbytes
    random.SystemRandom.randbytes = lambda _, n: real_urandom(n)  # type: ignore[assignment,method-assign]
    os.urandom = urandom
    when_imported("torch", _seed_torch)


def _seed_torch(torch: Any) -> None:
    def seed() -> int:
        value = _entropy.getrandbits(63)
        torch.manual_seed(value)
        return value

    torch.seed = torch.random.seed = seed


def _asker() -> callers.Globals:
    """The module that has asked for entropy, itself or through `random`."""
    frame = callers.first(lambda module: module is globals() or module is vars(random))
    return frame.f_globals if frame else vars(random)
