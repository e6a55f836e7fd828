"""Hold figures against limits. Whatever is unsure does not pass."""

from dataclasses import replace

from tflops.budget.limits import ARENA, Cases, Limit
from tflops.budget.results import LimitCheck, Verdict, agreed
from tflops.budget.terms import Increase
from tflops.results.certainty import UNKNOWN, Reading
from tflops.results.figures import Unit

_NAME_A_TARGET = "name the chip with --target"


def held(name: str, limit: Limit, reading: Reading, most: int | None, allow: bool) -> LimitCheck:
    """With `allow`, what could be counted is enough, though never for unknown memory."""
    is_enough = allow and (reading.at_least or limit.unit is not Unit.BYTES)
    verdict = Verdict.UNDECIDED
    if most is not None and reading.counted > most:
        verdict = Verdict.OVER
    elif most is not None and (reading.is_exact or is_enough):
        verdict = Verdict.PASS
    return LimitCheck(
        name,
        limit.label,
        limit.unit.value,
        verdict,
        value=reading.value,
        limit=most,
        headroom=None if most is None or reading.value is None else most - reading.value,
        exact=reading.is_exact,
        reason=reading.reason or "it is not known" if verdict is Verdict.UNDECIDED else None,
        figure=limit.figures[-1],
        certainty=reading.certainty,
        at_least=reading.at_least,
    )


def held_in_each(name: str, limit: Limit, cases: Cases, most: int, allow: bool) -> LimitCheck:
    """It passes if every case does, and is over if every case is."""
    checks = [held(name, limit, each, most, allow) for each in cases.values()]
    if len(set(cases.values())) == 1:
        return checks[0]
    counts = sorted(each.counted for each in cases.values())
    unsure = next((each for each in checks if each.reason), None)
    verdict, reason = agreed(each.verdict for each in checks), None
    if verdict is Verdict.UNDECIDED:
        reason = unsure.reason if unsure else f"it needs {counts[0]:,} to {counts[-1]:,} bytes"
    is_a_range = all(each.is_exact for each in cases.values())
    return replace(
        held(name, limit, Reading.of(counts[0], is_exact=False), most, allow),
        verdict=verdict,
        reason=reason,
        at_most=counts[-1] if is_a_range else None,
        advice=_NAME_A_TARGET if reason and limit is ARENA else None,
    )


def grown(limit: Limit, old: Cases, new: Cases, increase: Increase, allow: bool) -> LimitCheck:
    """Compare like cases, and give the worst one with the verdict on all."""
    if not old.keys() & new.keys():
        unsure = _grown(limit, UNKNOWN, next(iter(new.values()), UNKNOWN), increase, allow)
        return replace(unsure, advice=_NAME_A_TARGET if limit is ARENA else None)
    checks = [
        _grown(limit._replace(label=case), old[case], new[case], increase, allow)
        for case in new
        if case in old
    ]
    worst = max(checks, key=lambda e: (e.verdict.severity, -(e.headroom or 0)))
    if (verdict := agreed(each.verdict for each in checks)) is worst.verdict:
        return worst
    advice = _NAME_A_TARGET if limit is ARENA else None
    reason = f"it has grown past the limit in only some of its {len(checks)} cases"
    return replace(worst, verdict=verdict, reason=reason, advice=advice)


def _grown(limit: Limit, old: Reading, new: Reading, increase: Increase, allow: bool) -> LimitCheck:
    most = increase.over(old.counted) if old.is_exact or (allow and old.at_least) else None
    # Work that can no longer be counted is no saving.
    is_hidden = not new.is_exact and (old.is_exact or new.counted < old.counted)
    check = held("max_increase", limit, new, most, allow and not is_hidden)
    if most is None and new.is_exact:
        check = replace(check, reason=f"the baseline's figure for {limit.label} is not known")
    return replace(
        check,
        label=f"{limit.label} against the baseline",
        baseline=old.value,
        exact=old.is_exact and new.is_exact,
    )


def passed(check: LimitCheck) -> LimitCheck:
    return replace(check, verdict=Verdict.PASS, reason=None, advice=None)


def doubted(check: LimitCheck, why: str) -> LimitCheck:
    """The same, unless it has passed."""
    if check.verdict is not Verdict.PASS:
        return check
    return replace(check, verdict=Verdict.UNDECIDED, reason=why)
