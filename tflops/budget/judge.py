"""Hold one model against a budget's terms."""

import os
from collections.abc import Iterator
from dataclasses import replace
from heapq import nlargest

from tflops.base.cost import Convention
from tflops.base.errors import about
from tflops.base.targets import EVERY_BUILD
from tflops.base.text import some_of
from tflops.base.urls import without_secrets
from tflops.budget.limits import ARENA, LIMITS, RAM, Cases, Limit, cases_of, limit_on
from tflops.budget.results import LimitCheck, ModelCheck, Verdict, worst
from tflops.budget.terms import Terms
from tflops.budget.verdicts import doubted, grown, held, held_in_each, passed
from tflops.compare.changes import OpChange, op_changes
from tflops.compare.models import ModelChange, PreviousVersion, change_of
from tflops.compare.same_settings import (
    notes_on_differences,
    refuse_other_settings,
    report_to_match,
)
from tflops.compare.sides import ModelSide, SavedSide, Side, matching_signatures
from tflops.results.arena import ArenaPart, advice, largest
from tflops.results.certainty import UNKNOWN
from tflops.results.notes import Note, note
from tflops.results.report import Report
from tflops.results.row import Row

_CULPRITS = 5
_MOST_EXPLAINED = 3  # signatures of one model whose changed operators are listed
_WEIGHTS = Limit("weights", "", ("weight_bytes",), "params")
_RAM_IS_FOR_PHONES = "for a microcontroller, add --target"
Amounts = dict[str, Cases]  # by the label of a limit


def figures_for(terms: Terms) -> set[str]:
    """The figures that the absolute limits need."""
    return {name for key in terms.limits for name in limit_on(key, terms.settings.target).figures}


def cases_in(side: Side, report: Report, limit: Limit, terms: Terms) -> Cases:
    """A limit's figure. For some, the model has to be counted in another way than the report."""
    settings = report.settings._replace(rules=terms.settings.rules)
    if limit is ARENA and not settings.target:
        report = side.report(report.signature, settings._replace(target=EVERY_BUILD))
    elif limit is LIMITS["max_macs"] and report.has_branches:  # take the one with the most MACs
        report = side.report(report.signature, settings._replace(convention=Convention.MACS))
    return cases_of(limit, report)


def amounts_in(side: Side, report: Report, terms: Terms) -> Amounts:
    """The figures that the limits on growth need."""
    limits = [limit_on(key, report.settings.target) for key in terms.increases]
    return {each.label: cases_in(side, report, each, terms) for each in (*limits, _WEIGHTS)}


def growth(old: Amounts, new: Amounts, terms: Terms, target: str | None) -> list[LimitCheck]:
    def is_unknown_on_both_sides(limit: Limit) -> bool:
        readings = (each for side in (old, new) for each in side.get(limit.label, {}).values())
        return not any(each.is_exact for each in readings)

    checks = []
    for key, increase in terms.increases.items():
        limit = limit_on(key, target)
        if increase.is_implied and is_unknown_on_both_sides(limit):
            if key == "max_peak":
                continue
            limit = _WEIGHTS if key == "max_size" else limit  # as with --rescale
        before, after = old.get(limit.label, {}), new.get(limit.label, {})
        checks.append(grown(limit, before, after, increase, terms.allow_incomplete))
    return checks


class Judge:
    """Checks one model. `partner` is its old self, or None if the baseline lacks it."""

    def __init__(
        self, model: ModelSide, terms: Terms, partner: PreviousVersion | None = None
    ) -> None:
        self._model = model
        self._terms = terms
        self._partner = partner
        self._baseline = partner.side if partner else None
        self._explained = 0

    def checks(self) -> list[ModelCheck]:
        chosen = set(self._model.selected_signatures(self._terms.settings))
        return [self._check(name) for name in self._model.signatures if name in chosen]

    def _check(self, signature: str | None) -> ModelCheck:
        terms, change, changed = self._terms, None, tuple[OpChange, ...]()
        old, new = self._pair(signature)
        shown = self._model.report(signature, terms.settings) if terms.limits else new
        checks = [self._with_costliest(each, shown) for each in self.limits(shown)]
        notes = [*shown.notes, *self._notes_on_limits(checks, shown)]
        if terms.increases:
            change = change_of(old, new, self._partner)
            compared = self._growth(old, new, change) if old else self._as_new(new)
            if old and any(each.verdict is Verdict.OVER for each in compared):
                changed = self._changed(old, new)
            checks += [_with_changes(each, changed) for each in compared]
            notes += self._notes_on_the_pair(old, new, shown)
        return ModelCheck(
            model=shown.model,
            verdict=worst([Verdict.PASS, *(check.verdict for check in checks)]),
            signature=shown.signature,
            convention=shown.convention,
            inputs=shown.inputs,
            complete=shown.complete,
            baseline=_shown_name(terms.baseline),
            limits=tuple(checks),
            costliest=next((each.costliest for each in checks if each.costliest), ()),
            notes=tuple(notes),
            changed=changed[:_CULPRITS],
            change=change,
        )

    def limits(self, report: Report) -> list[LimitCheck]:
        """The absolute limits, and then whether the target runs the model, if that is in doubt."""
        terms, micro = self._terms, report.micro
        checks = [self._limit(key, report) for key in terms.limits]
        if micro.target and not micro.builds and not micro.runs:
            verdict = Verdict.UNDECIDED if micro.runs is None else Verdict.OVER
            is_said = any(e.figure in ARENA.figures and e.verdict is verdict for e in checks)
            if not (is_said or (verdict is Verdict.UNDECIDED and terms.allow_incomplete)):
                label, why = f"running on {micro.target}", micro.why_it_may_not_run
                checks.append(LimitCheck("target", label, "", verdict, reason=why))
        return checks

    def _limit(self, key: str, report: Report) -> LimitCheck:
        terms, limit = self._terms, limit_on(key, report.settings.target)
        most, allow = terms.for_one_inference(key), terms.allow_incomplete
        if not (cases := cases_in(self._model, report, limit, terms)):
            settings = terms.settings._replace(target=report.settings.target or EVERY_BUILD)
            micro = self._model.report(report.signature, settings).micro
            why = f"TFLite Micro does not run it, since {(*micro.builds, micro)[0].reason}"
            return replace(held(key, limit, UNKNOWN, most, allow), verdict=Verdict.OVER, reason=why)
        check = held_in_each(key, limit, cases, most, allow)
        if limit is RAM and check.verdict is not Verdict.PASS:
            return replace(check, advice=_RAM_IS_FOR_PHONES)
        if key == "max_size" and report.lacks_weights and not allow:
            return doubted(check, "the file lacks some of its weights")
        return check

    def _pair(self, signature: str | None) -> tuple[Report | None, Report]:
        """The baseline's count, if it has one, and the model's at the same flags."""
        model, baseline, settings = self._model, self._baseline, self._terms.settings
        partners = matching_signatures(signature, model, baseline) if baseline else []
        if not (baseline and partners):
            return None, model.report(signature, settings)
        with about("baseline"):
            old = baseline.report(partners[0], settings)
        new = report_to_match(model, signature, settings, old)
        if isinstance(baseline, SavedSide) and baseline.settings:
            refuse_other_settings(old, new, settings)
        return old, new

    def _growth(self, old: Report, new: Report, change: ModelChange) -> list[LimitCheck]:
        assert self._partner
        terms, (baseline, _, has_equal_bytes) = self._terms, self._partner
        amounts = amounts_in(baseline, old, terms), amounts_in(self._model, new, terms)
        checks = growth(*amounts, terms, new.settings.target)
        if has_equal_bytes:
            return list(map(passed, checks))
        if isinstance(baseline, SavedSide) and old.ram_high_bytes is None:
            checks = list(map(_with_advice_to_save_again, checks))
        if isinstance(baseline, SavedSide) and not baseline.settings and change.figures:
            why = "the baseline does not say which flags it was counted with; save it again"
            return [each if each.figure == "file_bytes" else doubted(each, why) for each in checks]
        if (unseen := _unseen_growth(old, new)) and not terms.allow_incomplete:
            return [doubted(e, unseen) if e.figure == "file_bytes" else e for e in checks]
        return checks

    def _as_new(self, new: Report) -> list[LimitCheck]:
        """`--allow-new` does not apply if a signature is gone, which may have been renamed."""
        kept = set(self._baseline.signatures if self._baseline else ()) <= {*self._model.signatures}
        if self._terms.allow_new and kept:
            return []
        lacks = f"signature {new.signature!r}" if self._baseline else "model at this path"
        amounts = amounts_in(self._model, new, self._terms)
        first = growth({}, amounts, self._terms, new.settings.target)[0]
        advice = "with --allow-new, its own limits decide" if kept else None
        return [replace(first, reason=f"the baseline has no {lacks}", advice=advice)]

    def _notes_on_limits(self, checks: list[LimitCheck], report: Report) -> Iterator[Note]:
        terms = self._terms
        for key in sorted(terms.per_second):
            spell = LIMITS[key].unit.spell
            limit, each = spell(terms.limits[key]), spell(terms.for_one_inference(key))
            yield note("per-second", rate=terms.settings.rate, limit=limit, each=each)
        is_over = any(e.figure in ARENA.figures and e.verdict is Verdict.OVER for e in checks)
        if is_over and report.micro.parts:
            yield note("arena-part", advice=advice(report.micro.parts))

    def _notes_on_the_pair(self, old: Report | None, new: Report, shown: Report) -> Iterator[Note]:
        if old:
            yield from notes_on_differences(old, new)
        if shown.inputs != new.inputs:
            yield note("baseline-inputs")

    def _with_costliest(self, check: LimitCheck, report: Report) -> LimitCheck:
        if check.verdict is not Verdict.OVER or check.reason:
            return check
        # Operators with many live bytes are at fault only for an arena that is mostly tensors.
        parts = report.micro.parts
        if check.figure in ARENA.figures and parts and largest(parts) is not ArenaPart.TENSORS:
            return check
        whole = self._model.report(report.signature, self._terms.settings, rows=True)
        rows, dominant = whole.ops, whole.litert.costliest_op
        if check.figure in RAM.figures:  # it is mostly weights and pointers, as a rule
            return replace(check, costliest=() if dominant is None else (rows[dominant],))
        blamed = nlargest(_CULPRITS, rows, key=lambda row: _blame(check, row))
        return replace(check, costliest=tuple(row for row in blamed if _blame(check, row)))

    def _changed(self, old: Report, new: Report) -> tuple[OpChange, ...]:
        assert self._baseline
        self._explained += 1
        if self._explained > _MOST_EXPLAINED:
            return ()
        settings = self._terms.settings
        old = self._baseline.report(old.signature, settings, rows=True)
        if not old.ops:
            return ()  # only its figures were saved
        new = report_to_match(self._model, new.signature, settings, old, rows=True)
        return op_changes(old.ops, new.ops)


def _with_advice_to_save_again(check: LimitCheck) -> LimitCheck:
    """Explain a comparison of RAM with a baseline that lacks it, as an older release's does."""
    if check.figure not in RAM.figures or check.verdict is not Verdict.UNDECIDED:
        return check
    return replace(check, advice="save the baseline again with --save-baseline")


def _unseen_growth(old: Report, new: Report) -> str | None:
    """Why the app may grow by more than the file does."""
    if new.lacks_weights:
        return "the file lacks some of its weights"
    was, now = old.litert, new.litert
    if was.flex_ops is None and old.file_bytes == new.file_bytes:  # it did not record them
        return None
    if now.flex_ops and not was.flex_ops:
        return "the app also grows by the Select TF ops library"
    added = sorted({*(now.custom_ops or ())} - {*(was.custom_ops or ())})
    return f"the app also grows by a kernel for {some_of(added, 3)}" if added else None


def _shown_name(baseline: object) -> str | None:
    return without_secrets(os.fspath(baseline)) if isinstance(baseline, str | os.PathLike) else None


def _blame(check: LimitCheck, row: Row | None) -> int:
    field = next(e.blames for e in (*LIMITS.values(), _WEIGHTS) if check.figure in e.figures)
    return (getattr(row, field) or 0) if row else 0


def _with_changes(check: LimitCheck, changes: tuple[OpChange, ...]) -> LimitCheck:
    def change(op: OpChange) -> int:
        return abs(_blame(check, op.new) - _blame(check, op.old))

    if check.verdict is not Verdict.OVER:
        return check
    return replace(check, changed=tuple(nlargest(_CULPRITS, changes, key=change)))
