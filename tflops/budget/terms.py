"""A budget's terms, read from keywords: the limits, the baseline, and how to count."""

import re
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from os import PathLike
from typing import Any, NamedTuple

from tflops.base.errors import TflopsError, about, no_such
from tflops.base.units import exact_rate, parse_percent, parse_quantity
from tflops.budget.limits import LIMITS, TOTAL_SIZE
from tflops.results.figures import Unit
from tflops.results.options import named_values, read_switch
from tflops.results.report import Report
from tflops.results.settings import OPTIONS, Settings, settings_from
from tflops.sources.members import Source

_SWITCHES = ("allow_incomplete", "allow_new", "tracked")
_PER_SECOND = re.compile(r"([^/]*)/\s*s(?:ec(?:ond)?)?\s*", re.I)
_ZERO = re.compile(r"[+-]?[0.,_]*0[.,_]?(e[+-]?[0-9]+)?\s*(%|([kmgtp]i?)?b?|bytes)", re.I)
_NUMBER_BELOW_1000 = re.compile(r"(?=\.?[0-9])[0-9]{0,3}(\.[0-9]*)?(e-[0-9]{1,2})?")
_BARE = ""  # a percentage that names no figure
_HELD_BY_A_BARE_PERCENTAGE = ("max_flops", "max_size", "max_peak")
KEYS = (*LIMITS, TOTAL_SIZE, "baseline", "max_increase", "accept", *_SWITCHES, *OPTIONS)


class Increase(NamedTuple):
    share: Fraction
    amount: int
    is_implied: bool = False  # by a bare percentage

    def over(self, baseline: int) -> int:
        return baseline + int(baseline * self.share) + self.amount


class Terms(NamedTuple):
    limits: dict[str, int]
    per_second: frozenset[str]  # the limits that are for a second, and not for one inference
    total_size: int | None
    baseline: Source | Report | None
    increases: dict[str, Increase]  # by the name of the limit on the same figure
    accept: tuple[str, ...]  # how the SHA-256 starts of each model whose growth is approved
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
    """Read and check each value. `validate_budget` checks later that they make one together."""
    for key in keywords:
        if key not in KEYS:
            raise no_such("limit or setting", key, KEYS)
    limits, per_second = {}, set()
    for key in filter(keywords.__contains__, (*LIMITS, TOTAL_SIZE)):
        with about(flag(key)):
            given, unit = keywords[key], LIMITS[key].unit if key in LIMITS else Unit.BYTES
            if unit in (Unit.FLOPS, Unit.MACS) and (found := _PER_SECOND.fullmatch(str(given))):
                given = found[1]
                per_second.add(key)
            limits[key] = parse_quantity(given, unit)
    baseline = keywords.get("baseline")
    if not isinstance(baseline, str | PathLike | bytes | Report | None):
        raise TflopsError(
            f"a baseline is a model, a folder, a saved report or scan, or git:REF, not {baseline!r}"
        )
    if isinstance(baseline, str) and not baseline.strip():
        raise TflopsError("the baseline's path is empty")
    with about("max-increase"):
        increases = _increases(_increases_in(keywords))
    return Terms(
        total_size=limits.pop(TOTAL_SIZE, None),
        limits=limits,
        per_second=frozenset(per_second),
        baseline=baseline,
        increases=increases,
        accept=_accepted_in(keywords),
        settings=settings_from({key: keywords[key] for key in OPTIONS if key in keywords}),
        **{key: read_switch(flag(key), keywords.get(key, False)) for key in _SWITCHES},
    )


def validate_budget(terms: Terms) -> None:
    if terms.baseline is not None and not terms.increases:
        raise TflopsError("a baseline needs --max-increase, such as 5% or 0")
    if terms.increases and terms.baseline is None:
        raise TflopsError("--max-increase needs a --baseline to compare with")
    if not (terms.limits or terms.increases) and terms.total_size is None:
        raise TflopsError("no limit to check; give one, such as --max-flops 600M")


def overridden(budget: Mapping[str, Any], flags: Mapping[str, Any]) -> dict[str, Any]:
    """A budget with the flags over it. Limits on growth merge by figure, and approvals add up."""
    below, above = _increases_in(budget), _increases_in(flags)
    if _BARE in above:
        below = {key: each for key, each in below.items() if key not in _HELD_BY_A_BARE_PERCENTAGE}
    merged = {"max_increase": below | above, "accept": _accepted_in(budget) + _accepted_in(flags)}
    return {**budget, **flags, **{key: value for key, value in merged.items() if value}}


def _increases_in(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Read `5%`, `size=10%`, a list of those, or a table by figure.

    An amount that names no figure is of FLOPs, but zero means 0% however it is written.
    """
    found: dict[str, Any] = {}
    for figure, amount in named_values(keywords.get("max_increase", ())):
        name = str(figure).strip().lower().removeprefix("max_")
        if _ZERO.fullmatch(str(amount).strip()):
            amount = "0%"
        is_bare = not name and str(amount).strip().endswith("%")
        key = _BARE if is_bare else f"max_{name or 'flops'}"
        if key not in (_BARE, *LIMITS):
            raise no_such("figure", str(figure), (each.removeprefix("max_") for each in LIMITS))
        if found.setdefault(key, amount) != amount:
            raise TflopsError(f"{name or 'the increase'} is given twice")
    return found


def _increases(given: dict[str, Any]) -> dict[str, Increase]:
    found = {}
    if _BARE in given:
        implied = _increase(given[_BARE], Unit.FLOPS)._replace(is_implied=True)
        found = dict.fromkeys(_HELD_BY_A_BARE_PERCENTAGE, implied)
    return found | {key: _increase(each, LIMITS[key].unit) for key, each in given.items() if key}


def _increase(given: Any, unit: str) -> Increase:
    text = str(given).strip().removeprefix("+")
    if text.endswith("%"):
        return Increase(parse_percent(text), 0)
    if _NUMBER_BELOW_1000.fullmatch(text):
        number = Decimal(text)
        readings = f"{number:f}% or '{text} {unit}'"
        if number < 1:
            readings = f"{number.scaleb(2):f}% if it is a fraction, or else {number:f}%"
        raise TflopsError(f"{given!r} is ambiguous; write {readings}")
    return Increase(Fraction(), parse_quantity(text, unit))


def _accepted_in(keywords: Mapping[str, Any]) -> tuple[str, ...]:
    given = keywords.get("accept", ())
    prefixes = given if isinstance(given, list | tuple) else [given]
    for each in prefixes:
        if not (isinstance(each, str) and re.fullmatch(r"\s*[0-9a-fA-F]{8,64}\s*", each)):
            raise TflopsError(
                f"accept takes 8 or more hex digits of a model's SHA-256, in quotes, not {each!r}"
            )
    return tuple(each.strip().lower() for each in prefixes)
