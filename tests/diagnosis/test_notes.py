import re
from pathlib import Path

import pytest_triton_sim
from pytest_triton_sim.diagnosis.notes import SENTENCES, word_note, word_reason
from pytest_triton_sim.model import Note, Overflow, Reason


def test_every_kind_of_note_in_the_source_has_a_sentence():
    files = Path(pytest_triton_sim.__file__).parent.rglob("*.py")
    source = "".join(file.read_text(encoding="utf-8") for file in files)
    kinds = set(re.findall(r'\bNote\(\s*"([\w-]+)"', source))
    assert kinds
    assert kinds <= SENTENCES.keys()


def test_a_note_leads_with_its_place():
    note = Note("unknown-op", {"op": "{x}"}, "/project/ops.py", 12)
    assert word_note(note) == "ops.py:12: {x} has no cost model; it was charged as a scalar pass"


def test_a_reason_tells_both_modes():
    first = Reason("compiling", "it crashed", "tool-limit", "/project/ops.py", 3)
    second = Reason("simulating the driver", overflow=Overflow(9, 8, "L1"), in_replay=first)
    assert word_reason(second) == (
        "compiling: tool limit: ops.py:3: it crashed; then in driver mode, simulating the driver: "
        "ub-overflow: needs 9 bytes of L1, and 8 are available"
    )
