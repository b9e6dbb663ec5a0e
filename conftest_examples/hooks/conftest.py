"""Hooks that add a custom rule and read the finished report. The driver is a script."""

from pathlib import Path

SMALL_TILE_BYTES = 1024


def pytest_triton_sim_findings(case):
    work = case["work"]  # Counted by the offline back end; None from the simulator.
    if work and (per_block := work["bytes_read"] / work["blocks"]) < SMALL_TILE_BYTES:
        hottest = case["hot_lines"][0]
        yield {
            "rule": "small-tile",
            "value": per_block,
            "threshold": SMALL_TILE_BYTES,
            "file": hottest["file"],
            "line": hottest["line"],
            "text": hottest["text"],
            "message": f"each block reads only {per_block:.0f} bytes",
            "advice": "a larger BLOCK",
        }


def pytest_triton_sim_report(report):
    gate = report["gate"]
    badge = f"{gate['profiled']} profiled, {gate['estimated']} estimated, of {gate['total']}\n"
    Path(__file__).with_name(".triton-sim").joinpath("badge.txt").write_text(badge, "utf-8")
