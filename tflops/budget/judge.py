"""Hold one model against a budget's terms. Whatever is unsure does not pass."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from heapq import nlargest

from tflops.budget.readings import compared, why_unsure
from tflops.budget.results import LimitCheck, ModelCheck, Verdict, worst
from tflops.budget.terms import Terms
from tflops.compare.changes import OpChange, op_changes
from tflops.compare.models import Former, change_of
from tflops.compare.pairing import (
    counted_like,
    differences,
    partner_of,
    refuse_other_settings,
)
from tflops.compare.sides import Saved, Side, Uncounted
from tflops.cost import Convention
from tflops.errors import about
from tflops.results.arena import ArenaPart, advice, largest
from tflops.results.certainty import Cause, Certainty
from tflops.results.figures import FIGURES, LIMITED, Reading, limited_on
from tflops.results.report import Note
from tflops.results.row import Row
from tflops.results.summary import Counted
from tflops.sources.members import Bundle
from tflops.urls import without_secrets

_CULPRITS = 5
_MOST_EXPLAINED = 3  # signatures of one model whose changed operators are listed
_ONLY_THE_HEAD = Note(
    "arena-head-only",
    "The limit is on the arena's head only, and firmware needs more. "
    "With a --target, such as cortex-m4, it holds the whole arena.",
)


_UNSTATED_SETTINGS = Note(
    "baseline-settings",
    "The baseline is a scan from tflops 0.1.0, which does not record its settings. "
    "It is taken to have had none; save it again to be sure.",
)


class Judge:
    """Checks one model. `former` is its old self, or None if the baseline lacks it."""

    def __init__(self, model: Uncounted, terms: Terms, former: Former | None = None) -> None:
        self._model = model
        self._terms = terms
        self._former = former
        self._baseline = former.side if former else None
        self._explained = 0

    def checks(self) -> list[ModelCheck]:
        chosen = set(self._model.chosen(self._terms.settings))
        return [self.check(name) for name in self._model.signatures if name in chosen]

    def check(self, signature: str | None) -> ModelCheck:
        model, terms = self._model, self._terms
        shown = model.counted(signature, terms.settings) if terms.limits else None
        checks = self._blamed(self.limits(shown), signature) if shown else []
        notes, change, changed = list[Note](), None, tuple[OpChange, ...]()
        if terms.increases:
            old, new = self._pair(signature)
            change = change_of(old, new, self._former)
            notes += self._notes_on_the_pair(old, new, shown or new)
            if old or not self._is_allowed_as_new:
                growth = [self._growth(name, old, new) for name in terms.increases]
                is_over = any(each.verdict is Verdict.OVER for each in growth)
                changed = self._changed(old, new) if old and is_over else ()
                checks += [_with_changes(each, changed) for each in growth]
            shown = shown or new
        assert shown
        if any(check.figure == "arena_head_bytes" for check in checks):
            notes.append(_ONLY_THE_HEAD)
        notes += map(self._on_the_rate, sorted(terms.per_second))
        if shown.micro.parts and any(map(_is_over_the_arena, checks)):
            notes.append(Note("arena-part", advice(shown.micro.parts)))
        if reason := shown.micro.reason:
            notes.append(Note("no-arena", f"It may not run on {shown.micro.target}: {reason}."))
        return ModelCheck(
            model=shown.model,
            verdict=worst([Verdict.PASS, *(check.verdict for check in checks)]),
            signature=shown.signature,
            convention=shown.convention,
            inputs=shown.inputs,
            complete=shown.totals.complete,
            baseline=shown_name(terms.baseline),
            limits=tuple(checks),
            costliest=next((each.costliest for each in checks if each.costliest), ()),
            notes=(*shown.notes, *notes),
            changed=changed[:_CULPRITS],
            change=change,
        )

    def limits(self, counted: Counted) -> list[LimitCheck]:
        checks, figures = [], limited_on(counted.micro.target)
        for name in self._terms.limits:
            limit = self._terms.for_one_inference(name)
            figure, most = figures[name], self._most(name, counted)
            reading, doubt = most.figure(figure.name), why_unsure(figure, most)
            checks.append(
                compared(name, figure, reading, limit, doubt, self._terms.allow_incomplete)
            )
        return checks

    def _on_the_rate(self, key: str) -> Note:
        terms, spell = self._terms, LIMITED[key].unit.spell
        return Note(
            "per-second",
            f"At {terms.settings.rate:g} inferences a second, {spell(terms.limits[key])} a second "
            f"leave {spell(terms.for_one_inference(key))} for each.",
        )

    def _blamed(self, checks: list[LimitCheck], signature: str | None) -> list[LimitCheck]:
        if all(each.verdict is not Verdict.OVER for each in checks):
            return checks
        report = self._model.counted(signature, self._terms.settings, rows=True)
        # Operators with many live bytes are at fault only for an arena that is mostly tensors.
        is_elsewhere = report.micro.parts and largest(report.micro.parts) is not ArenaPart.TENSORS
        return [
            each if is_elsewhere and _is_over_the_arena(each) else _with_costliest(each, report.ops)
            for each in checks
        ]

    @property
    def _is_allowed_as_new(self) -> bool:
        """Whether `--allow-new` applies. It does not if a signature is gone, and may be renamed."""
        kept = set(self._baseline.signatures if self._baseline else ()) <= {*self._model.signatures}
        return self._terms.allow_new and kept

    def _notes_on_the_pair(
        self, old: Counted | None, new: Counted, shown: Counted
    ) -> Iterator[Note]:
        if old:
            yield from differences(old, new)
        elif self._is_allowed_as_new:
            rest = "only its own limits" if self._terms.limits else "no limits"
            yield Note("new-model", f"It is new, so {rest} apply.")
        elif not self._baseline:
            yield Note("new-model", "It is new. With --allow-new, its own limits decide.")
        if shown.inputs != new.inputs:
            yield Note("baseline-inputs", "The increase is at the baseline's input size.")
        if isinstance(self._baseline, Saved) and not self._baseline.states_settings:
            yield _UNSTATED_SETTINGS

    def _most(self, limit: str, report: Counted, side: Side | None = None) -> Counted:
        """The count to hold against a limit. For MACs, it takes the branch with the most MACs."""
        side = side or self._model
        if limit != "max_macs" or report.convention is Convention.MACS:
            return report
        if all(note.code != Cause.COSTLIEST_BRANCH for note in report.notes):
            return report
        settings = report.settings._replace(
            convention=Convention.MACS, rules=self._terms.settings.rules
        )
        return side.counted(report.signature, settings)

    def _pair(self, signature: str | None) -> tuple[Counted | None, Counted]:
        """The baseline's count, if it has one, and the model's at the same flags."""
        model, baseline, settings = self._model, self._baseline, self._terms.settings
        partners = partner_of(signature, model, baseline) if baseline else []
        if not (baseline and partners):
            return None, model.counted(signature, settings)
        with about("baseline"):
            old = baseline.counted(partners[0], settings)
        new = counted_like(model, signature, settings, old)
        if isinstance(baseline, Saved):
            refuse_other_settings(baseline, old, new, settings)
        return old, new

    def _growth(self, name: str, old: Counted | None, new: Counted) -> LimitCheck:
        terms, figure, now = self._terms, limited_on(new.micro.target)[name], self._most(name, new)
        before, limit, doubt = None, None, why_unsure(figure, now)
        if old is None:
            lacks = f"signature {new.signature!r}" if self._baseline else "model at this path"
            doubt = f"the baseline has no {lacks}"
        else:
            earlier = self._most(name, old, self._baseline).figure(figure.name)
            if figure.name == "arena_bytes" and old.micro.target != new.micro.target:
                earlier = Reading(None, Certainty.UNKNOWN)
            before = earlier.exact if earlier.exact is not None else earlier.value or None
            if before is not None and (terms.allow_incomplete or earlier.exact is not None):
                limit = terms.increases[name].over(before)
            if earlier.exact is None:
                unknown = f"figure for {figure.label} is not known"
                doubt = (
                    f"the baseline's {unknown if old.totals.complete else 'count is incomplete'}"
                )
        reading = now.figure(figure.name)
        check = compared("max_increase", figure, reading, limit, doubt, terms.allow_incomplete)
        return replace(check, label=f"{figure.label} against the baseline", baseline=before)

    def _changed(self, old: Counted, new: Counted) -> tuple[OpChange, ...]:
        assert self._baseline
        self._explained += 1
        if self._explained > _MOST_EXPLAINED:
            return ()
        settings = self._terms.settings
        old = self._baseline.counted(old.signature, settings, rows=True)
        if not old.ops:
            return ()  # only its figures were saved
        new = counted_like(self._model, new.signature, settings, old, rows=True)
        return op_changes(old.ops, new.ops)


def shown_name(baseline: object) -> str | None:
    return without_secrets(os.fspath(baseline)) if isinstance(baseline, str | os.PathLike) else None


def bundle_check(bundle: Bundle, limit: int) -> ModelCheck:
    """A bundle ships as one model, so a limit on size holds for the whole of it too."""
    size = Reading(bundle.size, Certainty.EXACT)
    check = compared("max_size", FIGURES["file_bytes"], size, limit, doubt=None, allow=False)
    return ModelCheck(bundle.name, check.verdict, limits=(replace(check, label="bundle size"),))


def _is_over_the_arena(check: LimitCheck) -> bool:
    return check.figure == "arena_bytes" and check.verdict is Verdict.OVER


def _blamed_amount(check: LimitCheck, row: Row | None) -> int:
    limit = FIGURES[check.figure].limit
    return (getattr(row, limit.blames) or 0) if limit and row else 0


def _with_costliest(check: LimitCheck, rows: Sequence[Row]) -> LimitCheck:
    if check.verdict is not Verdict.OVER:
        return check
    amount = partial(_blamed_amount, check)
    return replace(check, costliest=tuple(filter(amount, nlargest(_CULPRITS, rows, key=amount))))


def _with_changes(check: LimitCheck, changes: Sequence[OpChange]) -> LimitCheck:
    def growth(op: OpChange) -> int:
        return abs(_blamed_amount(check, op.new) - _blamed_amount(check, op.old))

    if check.verdict is not Verdict.OVER:
        return check
    return replace(check, changed=tuple(nlargest(_CULPRITS, changes, key=growth)))
