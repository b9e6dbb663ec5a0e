"""Finds the driver files whose tests may bear the `triton_sim` marker."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from pytest_triton_sim.discovery import marker
from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.discovery.loading import Loading
from pytest_triton_sim.discovery.reach import Reach
from pytest_triton_sim.discovery.testnames import has_test


def find_marked_files(
    drivers: Sequence[Path], project: Project, reach: Reach, loading: Loading
) -> Sequence[Path]:
    """The drivers that load a file which mentions the marker.

    A plugin is imported by no driver, and may mark any test. If there is one, all are returned.
    """
    mentioning = _files_mentioning_marker(project, reach)
    if not mentioning:
        return []
    marked = [file for file in drivers if not mentioning.isdisjoint(loading.loaded_by(file))]
    never_loaded = mentioning.difference(*map(loading.loaded_by, marked))
    if any(_is_marker_plugin(file, reach) for file in never_loaded):
        return drivers
    return marked


def _files_mentioning_marker(project: Project, reach: Reach) -> set[Path]:
    """A misspelt marker counts too, so that it is reported. A function `triton_sum` does not."""
    words = [w for w in reach.files_by_word if w.startswith("tr") and marker.resembles(w)]
    return {
        file
        for word in words
        for file in reach.files_with(word)
        if word == marker.NAME or f"mark.{word}".encode() in project.source(file).data
    }


def _is_marker_plugin(file: Path, reach: Reach) -> bool:
    """Whether a file makes markers for the tests of others."""
    makes_markers = any(
        {"mark", marker.NAME} <= each.names | each.attributes for each in reach.definitions(file)
    )
    return makes_markers and not has_test(reach.defined(file)) and file.name != "conftest.py"
