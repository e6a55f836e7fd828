"""Compare figures with limits. A figure that is not known for sure never passes."""

from dataclasses import replace

from tflops.budget.keywords import Increase
from tflops.budget.limits import ARENA, Cases, Limit
from tflops.budget.results import LimitCheck, Verdict, unanimous
from tflops.results.certainty import UNKNOWN, Reading
from tflops.results.figures import Unit

_NAME_A_TARGET = "name the chip with --target"


def check_limit(
    name: str, limit: Limit, reading: Reading, maximum: int | None, allow_incomplete: bool = False
) -> LimitCheck:
    """Compare one figure with its maximum.

    A lower bound can prove that a model is over. It passes only with `allow_incomplete`, and even
    then an amount of memory must be known at least in part.
    """
    is_partly_known = reading.at_least is not None or limit.unit is not Unit.BYTES
    can_pass = reading.is_exact or (allow_incomplete and is_partly_known)
    verdict = Verdict.UNDECIDED
    if maximum is not None and reading.counted > maximum:
        verdict = Verdict.OVER
    elif maximum is not None and can_pass:
        verdict = Verdict.PASS
    return LimitCheck(
        name,
        limit.label,
        limit.unit.value,
        verdict,
        value=reading.value,
        limit=maximum,
        headroom=None if maximum is None or reading.value is None else maximum - reading.value,
        exact=reading.is_exact,
        reason=(reading.reason or "it is not known") if verdict is Verdict.UNDECIDED else None,
        figure=limit.figures[-1],
        certainty=reading.certainty,
        at_least=reading.at_least,
    )


def check_every_case(
    name: str, limit: Limit, cases: Cases, maximum: int, allow_incomplete: bool
) -> LimitCheck:
    """Compare a figure that has several cases, such as the two ends of a range.

    It passes if every case does, is over if every case is, and is undecided otherwise.
    """
    readings = list(cases.values())
    checks = [check_limit(name, limit, each, maximum, allow_incomplete) for each in readings]
    if len(set(readings)) == 1:
        return checks[0]
    smallest = min(each.counted for each in readings)
    largest = max(each.counted for each in readings)
    verdict = unanimous(each.verdict for each in checks)
    reason = None
    if verdict is Verdict.UNDECIDED:
        reasons = [each.reason for each in checks if each.reason]
        reason = reasons[0] if reasons else f"it needs {smallest:,} to {largest:,} bytes"
    lower_bound = Reading.of(smallest, is_exact=False)
    return replace(
        check_limit(name, limit, lower_bound, maximum, allow_incomplete),
        verdict=verdict,
        reason=reason,
        at_most=largest if all(each.is_exact for each in readings) else None,
        advice=_NAME_A_TARGET if reason and limit is ARENA else None,
    )


def check_growth(
    limit: Limit, old: Cases, new: Cases, increase: Increase, allow_incomplete: bool
) -> LimitCheck:
    """Compare each case of a figure with the same case in the baseline.

    The result shows the worst case, with the verdict on all of them.
    """
    advice = _NAME_A_TARGET if limit is ARENA else None
    checks = [
        _check_one_case(
            limit._replace(label=case), old[case], new[case], increase, allow_incomplete
        )
        for case in new
        if case in old
    ]
    if not checks:
        today = next(iter(new.values()), UNKNOWN)
        unknown = _check_one_case(limit, UNKNOWN, today, increase, allow_incomplete)
        return replace(unknown, advice=advice)
    worst = max(checks, key=lambda each: (each.verdict.severity, -(each.headroom or 0)))
    verdict = unanimous(each.verdict for each in checks)
    if verdict is worst.verdict:
        return worst
    reason = f"it has grown past the limit in only some of its {len(checks)} cases"
    return replace(worst, verdict=verdict, reason=reason, advice=advice)


def _check_one_case(
    limit: Limit, old: Reading, new: Reading, increase: Increase, allow_incomplete: bool
) -> LimitCheck:
    has_baseline = old.is_exact or (allow_incomplete and old.at_least is not None)
    maximum = increase.added_to(old.counted) if has_baseline else None
    # Work that can no longer be counted is no saving, so `allow_incomplete` does not apply to it.
    hides_work = not new.is_exact and (old.is_exact or new.counted < old.counted)
    check = check_limit("max_increase", limit, new, maximum, allow_incomplete and not hides_work)
    if not has_baseline and new.is_exact:
        check = replace(check, reason=f"the baseline's figure for {limit.label} is not known")
    return replace(
        check,
        label=f"{limit.label} against the baseline",
        baseline=old.value,
        exact=old.is_exact and new.is_exact,
    )


def as_passed(check: LimitCheck) -> LimitCheck:
    return replace(check, verdict=Verdict.PASS, reason=None, advice=None)


def as_undecided(check: LimitCheck, why: str) -> LimitCheck:
    """Turn a PASS into UNDECIDED, and leave other verdicts as they are."""
    if check.verdict is not Verdict.PASS:
        return check
    return replace(check, verdict=Verdict.UNDECIDED, reason=why)
