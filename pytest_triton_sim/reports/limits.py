"""How much the short forms of a report show. `-v` and the HTML report leave nothing out."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class ReportLimits:
    #: The rows of the terminal's table, so that it fits about one screen.
    table_rows: int = 40
    #: The entries of each section in the terminal.
    entries: int = 12
    #: The same when the table is full, as such a run has many sections too.
    entries_when_crowded: int = 6
    #: The reasons why the gate failed. They are what a user must act on, so there are more.
    gate_reasons: int = 20
    #: The lines of one reason, which may be a compiler's whole output.
    reason_lines: int = 3
    #: The lines under one entry that lists kernels, such as a driver's parts.
    listed_lines: int = 5
    #: The names in one list, so that it stays within a line or two.
    names: int = 4
    #: The things to do that are listed for one operator.
    operator_wins: int = 3
    #: The hot lines of each core in a full diagnosis. The HTML report shows the whole source.
    hot_lines: int = 3
    #: The source lines that `compare` lists for one kernel.
    changed_lines: int = 6
    #: GitHub refuses a comment of more than 65,536 characters. The rest is left for the poster.
    markdown_bytes: int = 60_000
    #: The characters of one text in Markdown, so that one long reason cannot use up that room.
    markdown_text: int = 600


LIMITS = ReportLimits()
