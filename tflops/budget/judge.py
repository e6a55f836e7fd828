"""Hold one model against a budget's terms. Whatever is unsure does not pass."""

import os
from collections.abc import Sequence
from dataclasses import replace

from tflops.budget.readings import compared, why_unsure
from tflops.budget.results import LimitCheck, ModelCheck, Verdict, worst
from tflops.budget.terms import Terms
from tflops.compare.changes import OpChange, op_changes
from tflops.compare.pairing import counted_like, differences, partner_of, were_given_other_sizes
from tflops.compare.sides import Saved, Side, Uncounted
from tflops.cost import Convention
from tflops.errors import TflopsError, about
from tflops.results.certainty import Cause, Certainty
from tflops.results.figures import FIGURES, Figure, Reading, limited_on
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


class Judge:
    """`baseline` is None where the terms have one and it lacks this model."""

    def __init__(self, model: Uncounted, terms: Terms, baseline: Side | None) -> None:
        self._model = model
        self._terms = terms
        self._baseline = baseline
        self._explained = 0

    def checks(self) -> list[ModelCheck]:
        chosen = set(self._model.chosen(self._terms.settings))
        return [
            self.check(name) for name in dict.fromkeys(self._model.signatures) if name in chosen
        ]

    def check(self, signature: str | None) -> ModelCheck:
        model, terms = self._model, self._terms
        shown = model.counted(signature, terms.settings) if terms.limits else None
        checks = self.limits(shown) if shown else []
        over = [FIGURES[each.figure] for each in checks if each.verdict is Verdict.OVER]
        costliest = (
            _costliest(model.counted(signature, terms.settings, rows=True).ops, over[0])
            if over
            else ()
        )
        notes: list[Note] = []
        changed: tuple[OpChange, ...] = ()
        if terms.increases:
            old, new = self._pair(signature)
            growth = [self._growth(name, old, new) for name in terms.increases]
            if shown and shown.inputs != new.inputs:
                notes.append(
                    Note("baseline-inputs", "The increase is at the baseline's input size.")
                )
            notes += () if isinstance(old, str) else differences(old, new)
            if not isinstance(old, str) and any(each.verdict is Verdict.OVER for each in growth):
                changed = self._changed(old, new)
            checks, shown = checks + growth, shown or new
        assert shown
        if any(check.figure == "arena_head_bytes" for check in checks):
            notes.append(_ONLY_THE_HEAD)
        return ModelCheck(
            model=shown.model,
            verdict=worst(check.verdict for check in checks),
            signature=shown.signature,
            convention=shown.convention,
            inputs=shown.inputs,
            complete=shown.totals.complete,
            baseline=shown_name(terms.baseline),
            limits=tuple(checks),
            costliest=costliest,
            notes=(*shown.notes, *notes),
            changed=changed,
        )

    def limits(self, counted: Counted) -> list[LimitCheck]:
        checks, figures = [], limited_on(counted.micro.target)
        for name, limit in self._terms.limits.items():
            figure, most = figures[name], self._most(name, counted)
            reading, doubt = most.figure(figure.name), why_unsure(figure, most)
            checks.append(
                compared(name, figure, reading, limit, doubt, self._terms.allow_incomplete)
            )
        return checks

    def _most(self, limit: str, report: Counted, side: Side | None = None) -> Counted:
        """The branch with the most FLOPs under another convention may not have the most MACs."""
        side = side or self._model
        has_branches = any(note.code == Cause.COSTLIEST_BRANCH for note in report.notes)
        if limit != "max_macs" or report.convention is Convention.MACS or not has_branches:
            return report
        settings = report.settings._replace(
            convention=Convention.MACS, rules=self._terms.settings.rules
        )
        return side.counted(report.signature, settings)

    def _pair(self, signature: str | None) -> tuple[Counted | str, Counted]:
        """The baseline's count, or why there is none, and the model's at the same flags."""
        model, baseline, settings = self._model, self._baseline, self._terms.settings
        partners = partner_of(signature, model, baseline) if baseline else []
        if not (baseline and partners):
            lacks = f"signature {signature!r}" if baseline else "model at this path"
            return f"the baseline has no {lacks}", model.counted(signature, settings)
        with about("baseline"):
            old = baseline.counted(partners[0], settings)
        new = counted_like(model, signature, settings, old)
        if (
            isinstance(baseline, Saved)
            and (settings.has_sizes or settings.context)
            and were_given_other_sizes(old, new)
        ):
            raise TflopsError(
                "the baseline was saved at other input shapes; save it again at these"
            )
        return old, new

    def _growth(self, name: str, old: Counted | str, new: Counted) -> LimitCheck:
        terms, figure, now = self._terms, limited_on(new.micro.target)[name], self._most(name, new)
        before, limit, doubt = None, None, why_unsure(figure, now)
        if isinstance(old, str):
            doubt = old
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
        return op_changes(old.ops, new.ops)[:_CULPRITS]


def shown_name(baseline: object) -> str | None:
    return without_secrets(os.fspath(baseline)) if isinstance(baseline, str | os.PathLike) else None


def bundle_check(bundle: Bundle, limit: int) -> ModelCheck:
    """A bundle ships as one model, so a limit on size holds for the whole of it too."""
    size = Reading(bundle.size, Certainty.EXACT)
    check = compared("max_size", FIGURES["file_bytes"], size, limit, doubt=None, allow=False)
    return ModelCheck(bundle.name, check.verdict, limits=(replace(check, label="bundle size"),))


def _costliest(rows: Sequence[Row], figure: Figure) -> tuple[Row, ...]:
    assert figure.limit
    measure = figure.limit.blames
    ranked = sorted(rows, key=lambda row: -(getattr(row, measure) or 0))
    return tuple(row for row in ranked[:_CULPRITS] if getattr(row, measure))
