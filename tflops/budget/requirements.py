"""The limits that are not numbers: which operators a model may use, and how it must compute."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from tflops.base.errors import TflopsError, no_such
from tflops.budget.results import LimitCheck, Verdict
from tflops.measure.precision import PRECISIONS
from tflops.results.report import Report


def read_operators(given: object) -> tuple[str, ...]:
    return _names_in(given, "operators takes their names, such as CONV_2D,SOFTMAX")


def read_precisions(given: object) -> tuple[str, ...]:
    names = _names_in(given, "precision takes a name, such as int8")
    precisions = tuple(name.lower().replace("_", "-") for name in names)
    for name in precisions:
        if name not in PRECISIONS:
            raise no_such("precision", name, PRECISIONS)
    return precisions


def _names_in(given: object, usage: str) -> tuple[str, ...]:
    """Read a list of names. In a text, commas or semicolons separate them, or else spaces do."""
    texts: list[Any] = list(given) if isinstance(given, list | tuple | set | frozenset) else [given]
    if not all(isinstance(text, str) for text in texts):
        raise TflopsError(f"{usage}, not {given!r}")
    is_separated_by_spaces = len(texts) == 1 and not re.search("[,;]", texts[0])
    separator = r"\s" if is_separated_by_spaces else r"[,;\n]"
    names = [name.strip() for text in texts for name in re.split(separator, text) if name.strip()]
    if not names:
        raise TflopsError(usage)
    return tuple(dict.fromkeys(names))


def missing_operators(report: Report, allowed: Iterable[str]) -> list[str]:
    """Return the operators in a model's file that are not allowed."""
    keys = set(map(_without_case, allowed))
    return [name for name in report.operators or () if _without_case(name) not in keys]


def _without_case(name: str) -> str:
    """Make `CONV_2D`, `conv_2d` and `Conv2D` equal."""
    return name.replace("_", "").casefold()


def check_requirements(
    report: Report, operators: tuple[str, ...] | None, precisions: tuple[str, ...] | None
) -> Iterator[LimitCheck]:
    if precisions is not None:
        yield _check_precision(report, precisions)
    if operators is not None:
        yield _check_operators(report, operators)


def _check_operators(report: Report, allowed: tuple[str, ...]) -> LimitCheck:
    verdict = Verdict.PASS
    reason = None
    if report.operators is None:
        verdict = Verdict.UNDECIDED
        reason = "the report does not list the model's operators"
    elif missing := missing_operators(report, allowed):
        verdict = Verdict.OVER
        reason = f"it also needs {', '.join(missing)}"
    return LimitCheck("operators", "operators", "", verdict, reason=reason)


def _check_precision(report: Report, allowed: tuple[str, ...]) -> LimitCheck:
    verdict = Verdict.PASS
    reason = None
    if report.precision is None:
        verdict = Verdict.UNDECIDED
        reason = "it has no layer whose precision can be seen"
    elif report.precision not in allowed:
        verdict = Verdict.OVER
        reason = f"it is {report.precision}, and not {' or '.join(allowed)}"
    return LimitCheck("precision", "precision", "", verdict, reason=reason)
