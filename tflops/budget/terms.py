"""A budget's terms, read from keywords: the limits, the baseline, and how to count."""

import re
from collections.abc import Mapping
from fractions import Fraction
from os import PathLike
from typing import Any, NamedTuple

from tflops.budget.figures import FIGURES
from tflops.errors import TflopsError, about, no_such
from tflops.report import Report
from tflops.settings import Settings, settings_from
from tflops.sources.members import Source
from tflops.units import parse_percent, parse_quantity

KEYS = (*FIGURES, "baseline", "max_increase", "allow_incomplete", *Settings._fields)


class Increase(NamedTuple):
    share: Fraction
    flops: int

    def over(self, baseline: int) -> int:
        return baseline + int(baseline * self.share) + self.flops


class Terms(NamedTuple):
    limits: dict[str, int]
    baseline: Source | Report | None
    increase: Increase | None
    allow_incomplete: bool
    settings: Settings


def flag(key: str) -> str:
    return key.replace("_", "-")


def terms_from(keywords: Mapping[str, Any]) -> Terms:
    """Checks each value, but not that the terms are whole: others may yet be merged in."""
    for key in keywords:
        if key not in KEYS:
            raise no_such("limit or setting", key, KEYS)
    limits = {}
    for key in filter(keywords.__contains__, FIGURES):
        with about(flag(key)):
            limits[key] = parse_quantity(keywords[key], FIGURES[key].unit)
    with about("max-increase"):
        increase = _increase(keywords["max_increase"]) if "max_increase" in keywords else None
    baseline, allow = keywords.get("baseline"), keywords.get("allow_incomplete", False)
    if not isinstance(baseline, str | PathLike | bytes | Report | None):
        raise TflopsError(f"a baseline is a model or a saved report, not {baseline!r}")
    if not isinstance(allow, bool):
        raise TflopsError(f"allow-incomplete is true or false, not {allow!r}")
    counting = {key: keywords[key] for key in Settings._fields if key in keywords}
    return Terms(limits, baseline, increase, allow, settings_from(counting))


def whole(terms: Terms) -> Terms:
    if terms.baseline is not None and terms.increase is None:
        raise TflopsError("a baseline needs --max-increase, such as 5% or 0")
    if terms.increase is not None and terms.baseline is None:
        raise TflopsError("--max-increase needs a --baseline to compare with")
    if not terms.limits and terms.increase is None:
        raise TflopsError("no limit to check; give one, such as --max-flops 600M")
    return terms


def _increase(given: Any) -> Increase:
    text = str(given).strip().removeprefix("+")
    if text.endswith("%"):
        return Increase(parse_percent(text), 0)
    if re.fullmatch(r"[0-9]{0,3}(\.[0-9]*)?", text) and text.strip("0."):
        raise TflopsError(f"{given!r} is ambiguous; write {text}% or '{text} FLOPs'")
    return Increase(Fraction(), parse_quantity(text, "FLOPs"))
