"""Read a `Budget` from keywords. Flags, the API and the budget file all use the same ones."""

import re
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from os import PathLike
from typing import Any, NamedTuple

from tflops.base.errors import TflopsError, about, no_such
from tflops.base.units import exact_rate, parse_percent, parse_quantity
from tflops.budget.limits import LIMITS, TOTAL_SIZE
from tflops.budget.requirements import read_operators, read_precisions
from tflops.results.figures import Unit
from tflops.results.options import named_values, read_switch
from tflops.results.report import Report
from tflops.results.settings import OPTIONS, Settings, settings_from
from tflops.sources.members import Source

_SWITCHES = ("allow_incomplete", "allow_new", "tracked")
_ONLY_FOR_A_CHECK = ("baseline", "max_increase", "accept", "allow_new", "tracked", TOTAL_SIZE)
_PER_SECOND = re.compile(r"([^/]*)/\s*s(?:ec(?:ond)?)?\s*", re.I)
_ZERO = re.compile(r"[+-]?[0.,_]*0[.,_]?(e[+-]?[0-9]+)?\s*(%|([kmgtp]i?)?b?|bytes)", re.I)
_NUMBER_BELOW_1000 = re.compile(r"(?=\.?[0-9])[0-9]{0,3}(\.[0-9]*)?(e-[0-9]{1,2})?")
_BARE = ""  # the key for a bare percentage, which is one that names no figure
_COVERED_BY_A_BARE_PERCENTAGE = ("max_flops", "max_size", "max_peak")
ACCEPT_DIGITS = 12  # of a model's SHA-256, in an `accept` that tflops writes
MODEL_LIMITS = (*LIMITS, "operators", "precision")  # each is about one model, with no baseline
KEYS = (*MODEL_LIMITS, TOTAL_SIZE, "baseline", "max_increase", "accept", *_SWITCHES, *OPTIONS)


class Increase(NamedTuple):
    """How much a figure may grow: by a share of its old value, or by an amount."""

    share: Fraction
    amount: int
    written: str = ""  # as the user gave it
    is_implied: bool = False  # by a bare percentage, so the user did not name this figure

    def added_to(self, baseline: int) -> int:
        return baseline + int(baseline * self.share) + self.amount


class Budget(NamedTuple):
    """What a model is checked against: the limits, the baseline, and how to count."""

    limits: dict[str, int]  # by their keys in `LIMITS`
    per_second: frozenset[str]  # the limits that are for a second, and not for one inference
    written: dict[str, str]  # the limits that were given as text, by key
    total_size: int | None
    operators: tuple[str, ...] | None
    precision: tuple[str, ...] | None  # a model may have any of these
    baseline: Source | Report | None
    increases: dict[str, Increase]  # by the key of the limit on the same figure
    accept: tuple[str, ...]  # a model whose SHA-256 begins with one of these may grow
    settings: Settings
    allow_incomplete: bool
    allow_new: bool
    tracked: bool

    @property
    def has_model_limits(self) -> bool:
        return bool(self.limits or self.operators or self.precision)

    def for_one_inference(self, key: str) -> int:
        if key not in self.per_second:
            return self.limits[key]
        if self.settings.rate is None:
            raise TflopsError(f"{flag(key)} is per second, so it needs a --rate, such as 30")
        return self.limits[key] // exact_rate(self.settings.rate)


def flag(key: str) -> str:
    """Return a keyword as the command line and the budget file write it."""
    return key.replace("_", "-")


def budget_from(keywords: Mapping[str, Any]) -> Budget:
    """Read and check each value. `require_a_limit` checks later that they make sense together."""
    for key in keywords:
        if key not in KEYS:
            raise no_such("limit or setting", key, KEYS)
    limits, per_second = _read_limits(keywords)
    baseline = _read_baseline(keywords.get("baseline"))
    with about("max-increase"):
        increases = _read_increases(increases_in(keywords))
    texts = {key: keywords[key] for key in limits.keys() - per_second}
    operators, precision = keywords.get("operators"), keywords.get("precision")
    return Budget(
        written={key: text.strip() for key, text in texts.items() if isinstance(text, str)},
        operators=None if operators is None else read_operators(operators),
        precision=None if precision is None else read_precisions(precision),
        total_size=limits.pop(TOTAL_SIZE, None),
        limits=limits,
        per_second=per_second,
        baseline=baseline,
        increases=increases,
        accept=_accepted_in(keywords),
        settings=settings_from({key: keywords[key] for key in OPTIONS if key in keywords}),
        **{key: read_switch(flag(key), keywords.get(key, False)) for key in _SWITCHES},
    )


def _read_limits(keywords: Mapping[str, Any]) -> tuple[dict[str, int], frozenset[str]]:
    """Return each limit's amount, and the keys of those that are per second, as in `1G/s`."""
    limits = {}
    per_second = set()
    for key in (*LIMITS, TOTAL_SIZE):
        if key not in keywords:
            continue
        given = keywords[key]
        unit = LIMITS[key].unit if key in LIMITS else Unit.BYTES
        if unit in (Unit.FLOPS, Unit.MACS) and (found := _PER_SECOND.fullmatch(str(given))):
            given = found[1]
            per_second.add(key)
        with about(flag(key)):
            limits[key] = parse_quantity(given, unit)
    return limits, frozenset(per_second)


def _read_baseline(given: object) -> Source | Report | None:
    if not isinstance(given, str | PathLike | bytes | Report | None):
        raise TflopsError(
            f"a baseline is a model, a folder, a saved report or scan, or git:REF, not {given!r}"
        )
    if isinstance(given, str) and not given.strip():
        raise TflopsError("the baseline's path is empty")
    return given


def require_a_limit(budget: Budget) -> None:
    """Raise if a budget has nothing to check, or only half of what a comparison needs."""
    if budget.baseline is not None and not budget.increases:
        raise TflopsError("a baseline needs --max-increase, such as 5% or 0")
    if budget.increases and budget.baseline is None:
        raise TflopsError("--max-increase needs a --baseline to compare with")
    if not (budget.has_model_limits or budget.increases) and budget.total_size is None:
        raise TflopsError("no limit to check; give one, such as --max-flops 600M")


def refuse_keys_of_a_check(keywords: Mapping[str, Any], command: str) -> None:
    """Raise if a command that checks models one by one is given more than their own limits."""
    if not keywords.keys().isdisjoint(_ONLY_FOR_A_CHECK):
        raise TflopsError(f"{command} takes limits, but no baseline and no total size")


def overridden(defaults: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Merge two sets of keywords. Limits on growth merge by figure, and approvals add up."""
    increases, stronger = increases_in(defaults), increases_in(overrides)
    if _BARE in stronger:
        for key in _COVERED_BY_A_BARE_PERCENTAGE:
            increases.pop(key, None)
    merged = {**defaults, **overrides}
    if increases or stronger:
        merged["max_increase"] = increases | stronger
    if accepted := _accepted_in(defaults) + _accepted_in(overrides):
        merged["accept"] = accepted
    return merged


def increases_in(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return the limits on growth as they were written, by the key of each figure's limit.

    They can be given as `5%`, as `size=10%`, as a list of those, or as a table by figure.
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


def _read_increases(given: dict[str, Any]) -> dict[str, Increase]:
    found = {}
    if _BARE in given:
        implied = _increase(given[_BARE], Unit.FLOPS)._replace(is_implied=True)
        found = dict.fromkeys(_COVERED_BY_A_BARE_PERCENTAGE, implied)
    for key, amount in given.items():
        if key != _BARE:
            found[key] = _increase(amount, LIMITS[key].unit)
    return found


def _increase(given: Any, unit: str) -> Increase:
    text = str(given).strip().removeprefix("+")
    if text.endswith("%"):
        return Increase(parse_percent(text), 0, text)
    if _NUMBER_BELOW_1000.fullmatch(text):  # nobody means 5 FLOPs, so a % may be missing
        number = Decimal(text)
        readings = f"{number:f}% or '{text} {unit}'"
        if number < 1:
            readings = f"{number.scaleb(2):f}% if it is a fraction, or else {number:f}%"
        raise TflopsError(f"{given!r} is ambiguous; write {readings}")
    return Increase(Fraction(), parse_quantity(text, unit), text)


def _accepted_in(keywords: Mapping[str, Any]) -> tuple[str, ...]:
    given = keywords.get("accept", ())
    prefixes = given if isinstance(given, list | tuple) else [given]
    for each in prefixes:
        if not (isinstance(each, str) and re.fullmatch(r"\s*[0-9a-fA-F]{8,64}\s*", each)):
            raise TflopsError(
                f"accept takes 8 or more hex digits of a model's SHA-256, in quotes, not {each!r}"
            )
    return tuple(each.strip().lower() for each in prefixes)
