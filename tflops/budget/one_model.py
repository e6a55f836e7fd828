"""Check one model against one budget: its absolute limits, and its growth since the baseline."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from tflops.base.errors import NoContext, about
from tflops.base.text import some_of
from tflops.base.urls import without_secrets
from tflops.budget.absolute import check_absolute_limits
from tflops.budget.explanations import MOST_OPERATORS, explain, explain_growth
from tflops.budget.growth import check_increases, costs_of_signature
from tflops.budget.keywords import Budget
from tflops.budget.limits import LIMITS, RAM
from tflops.budget.results import LimitCheck, ModelCheck, Verdict, verdict_of
from tflops.budget.verdicts import as_passed, as_undecided
from tflops.compare.changes import OpChange, op_changes
from tflops.compare.models import ModelChange, PreviousVersion, change_of
from tflops.compare.same_settings import (
    notes_on_differences,
    refuse_other_settings,
    report_to_match,
)
from tflops.compare.sides import (
    ModelSide,
    SavedSide,
    Side,
    SignatureName,
    matching_signatures,
    side_of,
)
from tflops.results.notes import Note, note
from tflops.results.report import Report
from tflops.sources.members import Member

_MOST_EXPLAINED_SIGNATURES = 3  # of one model, since comparing their operators takes time


class ModelChecker:
    """Checks one model. `previous` is its version in the baseline, if it has one.

    With `gives_advice`, a model that is over an absolute limit is told what would make it fit.
    """

    def __init__(
        self, model: Side, budget: Budget, previous: PreviousVersion | None, *, gives_advice: bool
    ) -> None:
        self._gives_advice = gives_advice
        self._model = model
        self._budget = budget
        self._previous = previous
        self._explained_signatures = 0

    def check_signatures(self) -> list[ModelCheck]:
        selected = set(self._model.selected_signatures(self._budget.settings))
        return [self._check(name) for name in self._model.signatures if name in selected]

    def _check(self, signature: SignatureName) -> ModelCheck:
        budget = self._budget
        # For growth, the model may be counted at a saved baseline's input sizes (`new`). For the
        # absolute limits, it is counted at the budget's input sizes (`report`).
        old, new = self._reports_to_compare(signature)
        report = self._model.report(signature, budget.settings) if budget.has_model_limits else new
        checks = check_absolute_limits(self._model, report, budget)
        checks = [self._explained(check, report) for check in checks]
        notes = [*report.notes, *self._notes_on_limits()]
        if self._gives_advice and isinstance(self._model, ModelSide):
            notes += _what_would_fit(self._model, report, budget, checks)

        change = None
        changed_ops: tuple[OpChange, ...] = ()
        if budget.increases:
            change = change_of(old, new, self._previous)
            growth = self._check_growth(old, new, change) if old else self._check_as_new(new)
            if old and any(check.verdict is Verdict.OVER for check in growth):
                growth, changed_ops = self._explained_growth(growth, old, new)
            checks += growth
            notes += notes_on_differences(old, new) if old else ()
            if report.inputs != new.inputs:
                notes.append(note("baseline-inputs"))
        return ModelCheck(
            model=report.model,
            verdict=verdict_of(checks),
            signature=report.signature,
            convention=report.convention,
            inputs=report.inputs,
            complete=report.complete,
            baseline=_baseline_name(budget.baseline),
            limits=tuple(checks),
            costliest=next((check.costliest for check in checks if check.costliest), ()),
            notes=tuple(dict.fromkeys(notes)),
            changed=changed_ops[:MOST_OPERATORS],
            change=change,
        )

    def _reports_to_compare(self, signature: SignatureName) -> tuple[Report | None, Report]:
        """Return the baseline's report, if it has this signature, and today's to match it."""
        model = self._model
        settings = self._budget.settings
        baseline = self._previous.side if self._previous else None
        counterparts = matching_signatures(signature, model, baseline) if baseline else []
        if not (baseline and counterparts):
            return None, model.report(signature, settings)
        with about("baseline"):
            old = baseline.report(counterparts[0], settings)
        new = report_to_match(model, signature, settings, old)
        if isinstance(baseline, SavedSide) and baseline.settings:
            refuse_other_settings(old, new, settings)
        return old, new

    def _check_growth(self, old: Report, new: Report, change: ModelChange) -> list[LimitCheck]:
        assert self._previous
        budget = self._budget
        baseline = self._previous.side
        old_costs = costs_of_signature(baseline, old, budget)
        new_costs = costs_of_signature(self._model, new, budget)
        checks = check_increases(old_costs, new_costs, budget, new.settings.target)
        if self._previous.has_equal_bytes:
            return list(map(as_passed, checks))
        if isinstance(baseline, SavedSide) and old.ram_high_bytes is None:
            checks = list(map(_with_advice_to_save_again, checks))
        if isinstance(baseline, SavedSide) and not baseline.settings and change.figures:
            # Every figure but the file's size depends on the flags.
            why = "the baseline does not say which flags it was counted with; save it again"
            return [each if _is_on_file_size(each) else as_undecided(each, why) for each in checks]
        why_larger = _why_the_app_may_grow_more(old, new)
        if why_larger and not budget.allow_incomplete:
            return [
                as_undecided(each, why_larger) if _is_on_file_size(each) else each
                for each in checks
            ]
        return checks

    def _check_as_new(self, new: Report) -> list[LimitCheck]:
        """Check a model or a signature that the baseline lacks.

        `--allow-new` does not apply if another signature is gone, because that may be a rename.
        """
        old_signatures = self._previous.side.signatures if self._previous else []
        has_lost_none = set(old_signatures) <= set(self._model.signatures)
        if self._budget.allow_new and has_lost_none:
            return []
        costs = costs_of_signature(self._model, new, self._budget)
        undecided = check_increases({}, costs, self._budget, new.settings.target)[0]
        missing = f"signature {new.signature!r}" if self._previous else "model at this path"
        cure = "with --allow-new, its own limits decide" if has_lost_none else None
        return [replace(undecided, reason=f"the baseline has no {missing}", advice=cure)]

    def _notes_on_limits(self) -> Iterator[Note]:
        budget = self._budget
        for key in sorted(budget.per_second):
            unit = LIMITS[key].unit
            per_second = budget.limits[key]
            each = budget.for_one_inference(key)
            rate = budget.settings.rate
            yield note("per-second", rate=rate, limit=unit.spell(per_second), each=unit.spell(each))

    def _explained(self, check: LimitCheck, report: Report) -> LimitCheck:
        if check.verdict is not Verdict.OVER or check.reason:
            return check
        return explain(
            check, self._model.report(report.signature, self._budget.settings, rows=True)
        )

    def _explained_growth(
        self, checks: list[LimitCheck], old: Report, new: Report
    ) -> tuple[list[LimitCheck], tuple[OpChange, ...]]:
        """Explain the limits on growth that are over. Also return the operators that changed."""
        assert self._previous
        self._explained_signatures += 1
        if self._explained_signatures > _MOST_EXPLAINED_SIGNATURES:
            return checks, ()
        settings = self._budget.settings
        old = self._previous.side.report(old.signature, settings, rows=True)
        new = report_to_match(self._model, new.signature, settings, old, rows=True)
        changes = op_changes(old.ops, new.ops) if old.ops and new.ops else ()  # a scan has no rows
        explained = [
            explain_growth(each, old, new, changes) if each.verdict is Verdict.OVER else each
            for each in checks
        ]
        return explained, changes


def without_unusable_context(budget: Budget, member: Member, model: Side | None = None) -> Budget:
    """Drop `--context` for the other models of a bundle, such as its embedder."""
    if member.bundle and "tf_lite_" in member.name.lower() and not member.is_prefill_decode:
        with suppress(NoContext):
            (model or side_of(member, budget.settings)).selected_signatures(budget.settings)
            return budget
        return budget._replace(settings=budget.settings._replace(context=None))
    return budget


def _what_would_fit(
    model: ModelSide, report: Report, budget: Budget, checks: list[LimitCheck]
) -> Iterator[Note]:
    over = [each for each in checks if each.verdict is Verdict.OVER]
    if over and any(each.figure or each.name == "precision" for each in over):
        from tflops.budget.savings.advice import what_would_fit  # a check that passes loads none

        yield note("would-fit", advice=what_would_fit(model, report, budget, over))


def _is_on_file_size(check: LimitCheck) -> bool:
    return check.figure == "file_bytes"


def _with_advice_to_save_again(check: LimitCheck) -> LimitCheck:
    """Explain a comparison of RAM with a baseline that lacks it, as an older release's does."""
    if check.figure not in RAM.figures or check.verdict is not Verdict.UNDECIDED:
        return check
    return replace(check, advice="save the baseline again with --save-baseline")


def _why_the_app_may_grow_more(old: Report, new: Report) -> str | None:
    """Return why the app may grow by more than the model's file does, if it may."""
    if new.lacks_weights:
        return "the file lacks some of its weights"
    before, after = old.litert, new.litert
    has_no_record_of_libraries = before.flex_ops is None
    if has_no_record_of_libraries and old.file_bytes == new.file_bytes:
        return None
    if after.flex_ops and not before.flex_ops:
        return "the app also grows by the Select TF ops library"
    added = sorted(set(after.custom_ops or ()) - set(before.custom_ops or ()))
    return f"the app also grows by a kernel for {some_of(added, 3)}" if added else None


def _baseline_name(baseline: object) -> str | None:
    return without_secrets(os.fspath(baseline)) if isinstance(baseline, str | os.PathLike) else None
