"""Ranks the files that may launch a kernel, by how near they are and what they are called."""

from __future__ import annotations

import difflib
import functools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

from pytest_triton_sim.model import DriverKind, Kernel

#: A file that can run as several kinds of driver is tried in this order.
_KINDS: tuple[DriverKind, ...] = ("test", "generated", "script")
_BENCHMARK = re.compile(r"(?<![a-z])(bench|perf(ormance)?(?![a-z]))")
_WORDS_OF_ANY_TEST = frozenset({"test", "tests", "py"})


@dataclass(frozen=True)
class RankWeights:
    """What a file's path counts for, against one more name on the way from it to the kernel."""

    #: For a file name whose words are all in the kernel's id. Tests are named after their
    #: operator, and a dispatch layer can put several names between the two.
    similar_name: float = 5
    #: And on top of that, if it has just the words of the kernel's file.
    same_name: float = 2
    #: Like the first, for its folder, which many operators share.
    similar_folder: float = 1
    #: Against a benchmark, whose shapes are large and whose launches are repeated.
    benchmark: float = 2
    #: A word in more than this share of all ids, such as `kernel`, tells nothing of one kernel.
    common_word_share: float = 0.8
    #: Nor is a word common unless more ids than this have it. A small project may be one operator.
    common_word_ids: int = 20
    #: A folder's name, such as `backends`, is common too if it has more kernel files than this.
    common_folder_files: int = 20
    #: Two names are alike if this share of their letters match, as `logsoftmax` and `log_softmax`.
    alike_share: float = 0.75


_WEIGHTS = RankWeights()


class Ranking:
    """Orders the files for a kernel. `ids` are those of all the project's jit functions.

    They are not only those of the run, so that a kernel has the same drivers when it runs alone.
    """

    def __init__(self, ids: Sequence[str]) -> None:
        counts = Counter(word for id in ids for word in _words(id))
        threshold = max(_WEIGHTS.common_word_ids, _WEIGHTS.common_word_share * len(ids))
        self._common_words = {word for word, count in counts.items() if count > threshold}
        files = {PurePath(id.partition("::")[0]) for id in ids}
        for folder, count in Counter(x for file in files for x in set(file.parent.parts)).items():
            if count > _WEIGHTS.common_folder_files:
                self._common_words |= _words(folder)

    def key(
        self, kernel: Kernel, file: str, kind: DriverKind, distance: int | None
    ) -> tuple[object, ...]:
        """The sort key of a file, given by its path from the root. The likeliest sorts first."""
        keywords = _words(kernel.id) - self._common_words
        folder, _, name = file.rpartition("/")
        score: float = distance or 0
        score -= _WEIGHTS.similar_name * _similarity(name, keywords)
        # Where every kernel is in `ops`, `tests/ops` is still likelier than `tests/layers`.
        score -= _WEIGHTS.similar_folder * _similarity(folder, _words(kernel.id))
        if _subject(PurePath(name).stem) == PurePath(kernel.file).stem:
            score -= _WEIGHTS.same_name
        if _BENCHMARK.search(file):
            score += _WEIGHTS.benchmark
        only_imports_it = distance is None
        return only_imports_it, score, len(name), file, _KINDS.index(kind)


def is_named_like(driver: str, module: str) -> bool:
    """Whether a driver's name is a module's, or nearly."""
    matcher = difflib.SequenceMatcher(None, _subject(driver), module)
    return matcher.quick_ratio() >= _WEIGHTS.alike_share and matcher.ratio() >= _WEIGHTS.alike_share


def _subject(driver: str) -> str:
    return driver.removeprefix("test_").removesuffix("_test")


def _similarity(text: str, keywords: frozenset[str]) -> float:
    """The share of a text's words that start a keyword, or start with one."""
    words = _words(text) - _WORDS_OF_ANY_TEST
    alike = [w for w in words if any(w.startswith(k) or k.startswith(w) for k in keywords)]
    return len(alike) / len(words) if words else 0


@functools.lru_cache(maxsize=2**14)
def _words(text: str) -> frozenset[str]:
    return frozenset(word for word in re.split(r"[\W_]+", text.lower()) if len(word) > 1)
