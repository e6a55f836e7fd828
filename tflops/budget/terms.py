"""A budget's terms, read from keywords: the limits, the baseline, and how to count."""

import re
from collections.abc import Mapping
from fractions import Fraction
from os import PathLike
from typing import Any, NamedTuple

from tflops.errors import TflopsError, about, no_such
from tflops.results.figures import LIMITED, Unit
from tflops.results.report import Report
from tflops.settings import OPTIONS, Settings, settings_from
from tflops.settings.values import named_values, read_switch
from tflops.sources.members import Source
from tflops.units import exact_rate, parse_percent, parse_quantity

_SWITCHES = ("allow_incomplete", "allow_new", "tracked")
_PER_SECOND = re.compile(r"([^/]*)/\s*s(?:ec(?:ond)?)?\s*", re.I)
KEYS = (*LIMITED, "baseline", "max_increase", *_SWITCHES, *OPTIONS)


class Increase(NamedTuple):
    share: Fraction
    amount: int

    def over(self, baseline: int) -> int:
        return baseline + int(baseline * self.share) + self.amount


class Terms(NamedTuple):
    limits: dict[str, int]
    per_second: frozenset[str]  # the limits that are for a second, and not for one inference
    baseline: Source | Report | None
    increases: dict[str, Increase]  # by the name of the limit on the same figure
    settings: Settings
    allow_incomplete: bool
    allow_new: bool
    tracked: bool

    def for_one_inference(self, key: str) -> int:
        if key not in self.per_second:
            return self.limits[key]
        if self.settings.rate is None:
            raise TflopsError(f"{flag(key)} is per second, so it needs a --rate, such as 30")
        return self.limits[key] // exact_rate(self.settings.rate)


def flag(key: str) -> str:
    return key.replace("_", "-")


def terms_from(keywords: Mapping[str, Any]) -> Terms:
    """Read and check each value. `whole` checks later that they make a budget together."""
    for key in keywords:
        if key not in KEYS:
            raise no_such("limit or setting", key, KEYS)
    limits, per_second, increases = {}, set(), {}
    for key in filter(keywords.__contains__, LIMITED):
        with about(flag(key)):
            given, unit = keywords[key], LIMITED[key].unit
            if unit in (Unit.FLOPS, Unit.MACS) and (found := _PER_SECOND.fullmatch(str(given))):
                given = found[1]
                per_second.add(key)
            limits[key] = parse_quantity(given, unit)
    if "max_increase" in keywords:
        with about("max-increase"):
            for key, each in increases_in(keywords).items():
                increases[key] = _increase(each, LIMITED[key].unit)
    baseline = keywords.get("baseline")
    if not isinstance(baseline, str | PathLike | bytes | Report | None):
        raise TflopsError(
            f"a baseline is a model, a folder, a saved report or scan, or git:REF, not {baseline!r}"
        )
    if isinstance(baseline, str) and not baseline.strip():
        raise TflopsError("the baseline's path is empty")
    switches = {key: read_switch(flag(key), keywords.get(key, False)) for key in _SWITCHES}
    counting = {key: keywords[key] for key in OPTIONS if key in keywords}
    return Terms(
        limits, frozenset(per_second), baseline, increases, settings_from(counting), **switches
    )


def whole(terms: Terms) -> Terms:
    if terms.baseline is not None and not terms.increases:
        raise TflopsError("a baseline needs --max-increase, such as 5% or 0")
    if terms.increases and terms.baseline is None:
        raise TflopsError("--max-increase needs a --baseline to compare with")
    if not terms.limits and not terms.increases:
        raise TflopsError("no limit to check; give one, such as --max-flops 600M")
    return terms


def increases_in(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Read `5%`, `size=10%`, a list of those, or a table by figure."""
    found: dict[str, Any] = {}
    for figure, amount in named_values(keywords.get("max_increase", ())):
        key = "max_" + (str(figure).strip().lower().removeprefix("max_") or "flops")
        if key not in LIMITED:
            raise no_such("figure", str(figure), (each.removeprefix("max_") for each in LIMITED))
        if found.setdefault(key, amount) != amount:
            raise TflopsError(f"{key.removeprefix('max_')} is given twice")
    return found


def overridden(budget: Mapping[str, Any], flags: Mapping[str, Any]) -> dict[str, Any]:
    """A budget with the flags over it. Limits on growth merge, figure by figure."""
    increases = increases_in(budget) | increases_in(flags)
    return {**budget, **flags, **({"max_increase": increases} if increases else {})}


def _increase(given: Any, unit: str) -> Increase:
    text = str(given).strip().removeprefix("+")
    if text.endswith("%"):
        return Increase(parse_percent(text), 0)
    if re.fullmatch(r"[0-9]{0,3}(\.[0-9]*)?", text) and text.strip("0."):
        raise TflopsError(f"{given!r} is ambiguous; write {text}% or '{text} {unit}'")
    return Increase(Fraction(), parse_quantity(text, unit))
