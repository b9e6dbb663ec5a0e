"""Words a case's GB/s and TFLOPS, and what its time assumes of L2."""

from __future__ import annotations

import math
from dataclasses import dataclass

from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.diagnosis.cases import needs_warm_l2
from pytest_triton_sim.diagnosis.sentences import type_name
from pytest_triton_sim.model import Case, Throughput
from pytest_triton_sim.reports import phrases

#: Repeated transfers are worth a word from this many times the bytes of the tensors.
_REPEATED = 1.2
#: They must also take this part of L2's rate.
_NOTICEABLE = 0.05


@dataclass(frozen=True)
class Rate:
    """A rate beside its peak."""

    text: str
    #: Its part of the peak, if that is known.
    share: float | None


def rates(case: Case) -> list[Rate]:
    """A case's bandwidth and arithmetic. Those that are zero or unknown are left out."""
    speed = case.throughput
    if speed is None:
        return []

    def rate(value: float, unit: str, part: str, condition: str = "") -> Rate:
        text = f"{wording.tilde(case)}{figure(value)} {unit}"
        if not (peak := speed.peaks.get(part)):
            return Rate(text, None)
        share = min(value / peak, 1)
        owner = part.upper() if part in ("l2", "hbm") else part.title()
        against = f"{phrases.percent(case, share)} of {owner}'s {figure(peak)}{condition}"
        return Rate(f"{text} ({against})", share)

    found = []
    if speed.gb_per_s:
        found.append(rate(speed.gb_per_s, "GB/s", speed.memory))
    least_traffic = max(_REPEATED * speed.gb_per_s, _NOTICEABLE * speed.peaks.get("l2", 0))
    if speed.traffic_gb_per_s > least_traffic:
        found.append(rate(speed.traffic_gb_per_s, "GB/s counting every transfer", "l2"))
    if speed.tflops:
        condition = f" in {type_name(speed.element)}"
        found.append(rate(speed.tflops, arithmetic_unit(speed.element), speed.unit, condition))
    return found


def cache(case: Case) -> str:
    """What a case's time assumes of L2, and its time without that. It is empty if unknown."""
    speed = case.throughput
    if speed is None or not speed.gb_per_s:
        return ""
    assumed = f"assumes that {_in_l2(case, speed)}" if speed.l2_share else "its data outgrows L2"
    return f"{assumed}; with a cold L2, {_cold_time(case)}" if case.cold_cycles else assumed


def in_brief(case: Case) -> str:
    """A case's time and bandwidth, and what they assume, in one phrase."""
    text, speed = wording.microseconds(case), case.throughput
    if speed is None or not speed.gb_per_s:
        return text
    text += f", {wording.tilde(case)}{figure(speed.gb_per_s)} GB/s"
    text += f" if {_in_l2(case, speed)}" if speed.l2_share else " from HBM"
    return f"{text}, and {_cold_time(case)} cold" if needs_warm_l2(case) else text


def cells(case: Case) -> tuple[str, str, str]:
    """A case's time, GB/s and TFLOPS, for a table."""
    speed, tilde = case.throughput or Throughput(), wording.tilde(case)
    return (
        wording.microseconds(case),
        f"{tilde}{figure(speed.gb_per_s)} {speed.memory.upper()}" if speed.gb_per_s else "-",
        f"{tilde}{figure(speed.tflops)}" if speed.tflops else "-",
    )


def figure(value: float) -> str:
    """A rate as a whole number, or with two digits if it is small."""
    if not value:
        return "0"
    decimals = max(0, 1 - math.floor(math.log10(value)))
    return f"{value:,.{decimals}f}"


def arithmetic_unit(element: str) -> str:
    return "TOPS" if element.startswith("i") else "TFLOPS"


def _in_l2(case: Case, speed: Throughput) -> str:
    if speed.l2_share == 1:
        return "its data is in L2"
    return f"L2 holds {phrases.percent(case, speed.l2_share)} of its data"


def _cold_time(case: Case) -> str:
    slowdown = (case.cold_cycles or 0) / (case.cycles or 1)
    return f"{wording.tilde(case)}{(case.microseconds or 0) * slowdown:,.1f} us"
