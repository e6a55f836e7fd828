"""Hold one report against a budget's terms. Whatever is unsure does not pass."""

import os
from collections.abc import Sequence
from dataclasses import replace

from tflops.analysis.inputs import narrowed
from tflops.budget.figures import FIGURES, Figure
from tflops.budget.results import LimitCheck, ModelCheck, Verdict, worst
from tflops.budget.terms import Increase, Terms
from tflops.compare.sides import (
    Side,
    Uncounted,
    counted_like,
    differences,
    entry_of,
    same_sizes,
    under,
)
from tflops.cost import Certainty, Convention
from tflops.errors import TflopsError
from tflops.report import EntryPoint, Note, Report, Row
from tflops.settings import Settings

_CULPRITS = 5
_BLAME = {"flops": "flops", "macs": "macs", "params": "params", "file_bytes": "params"}
_INCREASE = Figure("FLOPs against the baseline", "flops", "FLOPs", "5%")
_INCOMPLETE = "the count is incomplete"


def judge(model: Uncounted, report: Report, terms: Terms, baseline: Side | None) -> ModelCheck:
    checks = [
        _check(name, limit, _with_most(FIGURES[name].total, model, report, terms), terms)
        for name, limit in terms.limits.items()
    ]
    notes, shown = list[Note](), report
    if baseline is not None and terms.increase:
        increase, compared, notes = _against(baseline, terms.increase, model, report, terms)
        shown = report if checks else compared
        checks.append(increase)
    over = [FIGURES.get(check.name, _INCREASE) for check in checks if check.verdict is Verdict.OVER]
    return ModelCheck(
        report.model,
        worst(check.verdict for check in checks),
        None,
        report.signature,
        report.convention,
        shown.inputs,
        shown.totals.complete,
        os.fspath(terms.baseline) if isinstance(terms.baseline, str | os.PathLike) else None,
        tuple(checks),
        _costliest(shown.ops, _BLAME.get(over[0].total, "live_bytes")) if over else (),
        (*(note for note in shown.notes if note.code != "foldable"), *notes),
    )


def _with_most(figure: str, model: Uncounted, report: Report, terms: Terms) -> Report:
    """The branch with the most FLOPs under another convention may not have the most MACs."""
    has_branches = any(note.code == "costliest-branch" for note in report.notes)
    if figure != "macs" or report.convention is Convention.MACS or not has_branches:
        return report
    settings = narrowed(model.model, report.signature, terms.settings)
    return model.report(settings._replace(convention=Convention.MACS))


def _check(name: str, limit: int, report: Report, terms: Terms) -> LimitCheck:
    figure = FIGURES[name]
    value = getattr(report.totals, figure.total)
    doubt = why_unsure(report, figure.total)
    return _compared(name, figure, value, limit, doubt, terms.allow_incomplete)


def why_unsure(report: Report, figure: str) -> str | None:
    if report.certainty[figure] is Certainty.EXACT:
        return None
    if getattr(report.totals, figure) is None:
        memory = report.memory
        return memory.arena_reason if figure == "arena_head_bytes" else memory.peak_reason
    if figure == "params" and report.hides_weights:
        return "compiled operators hide their parameters"
    if not report.totals.complete:
        return _INCOMPLETE
    return "an unknown operator may hold more" if figure == "params" else "some work is estimated"


def _compared(
    name: str, figure: Figure, value: int | None, limit: int | None, doubt: str | None, allow: bool
) -> LimitCheck:
    headroom = None if value is None or limit is None else limit - value
    if headroom is not None and headroom < 0:
        verdict = Verdict.OVER
    else:
        verdict = Verdict.UNDECIDED if headroom is None or (doubt and not allow) else Verdict.PASS
    reason = doubt if verdict is Verdict.UNDECIDED else None
    return LimitCheck(
        name, figure.label, figure.unit, verdict, value, limit, headroom, not doubt, reason
    )


def _against(
    baseline: Side, increase: Increase, model: Uncounted, report: Report, terms: Terms
) -> tuple[LimitCheck, Report, list[Note]]:
    """Also gives the report that was compared, which may be at the baseline's input size."""
    settings = narrowed(model.model, report.signature, terms.settings)
    old, old_settings = _counterpart(baseline, settings, len(model.signatures))
    notes, limit, doubt = list[Note](), None, None
    if old is None:
        doubt = f"the baseline has no signature {report.signature!r}"
    else:
        if isinstance(baseline, Report):
            asked, report = report, counted_like(model, settings, old_settings, old)
            if settings.has_sizes and not same_sizes(old.inputs, report.inputs):
                raise TflopsError(
                    "the baseline was saved at other input shapes; save it again at these"
                )
            if asked.inputs != report.inputs:
                notes.append(
                    Note("baseline-inputs", "The increase is at the baseline's input size.")
                )
        notes += differences(old, old_settings, report)
        if old.complete or terms.allow_incomplete:
            limit = increase.over(old.flops)
        if not (old.complete and report.totals.complete):
            doubt = _INCOMPLETE if old.complete else "the baseline's count is incomplete"
    flops, allow = report.totals.flops, terms.allow_incomplete
    check = _compared("max_increase", _INCREASE, flops, limit, doubt, allow)
    return replace(check, baseline=old.flops if old else None), report, notes


def _counterpart(
    baseline: Side, settings: Settings, siblings: int
) -> tuple[EntryPoint | None, Settings]:
    """The baseline's signature of the same name. Two lone signatures pair whatever their names."""
    names = [each.name for each in baseline.signatures]
    name = settings.signature
    if name not in names:
        if siblings > 1 or len(names) > 1:
            return None, settings
        name = names[0]
    if isinstance(baseline, Uncounted):
        return entry_of(baseline.report(settings._replace(signature=name))), settings
    report = under(settings.convention, baseline)
    entry = entry_of(report) if name == report.signature else report.signatures[names.index(name)]
    return entry, report.settings


def _costliest(rows: Sequence[Row], measure: str) -> tuple[Row, ...]:
    ranked = sorted(rows, key=lambda row: -(getattr(row, measure) or 0))
    return tuple(row for row in ranked[:_CULPRITS] if getattr(row, measure))
