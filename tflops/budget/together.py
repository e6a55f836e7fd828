"""Limits on several models together: their total size, and new ones in the place of old ones."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from tflops.base.errors import TflopsError, faults_as_errors
from tflops.base.text import some_of
from tflops.budget.judge import Amounts, amounts_in, growth
from tflops.budget.limits import LIMITS, TOTAL_SIZE
from tflops.budget.results import LimitCheck, ModelCheck
from tflops.budget.terms import Terms
from tflops.budget.verdicts import doubted, held
from tflops.compare.entries import BaselineEntry, size_of
from tflops.compare.sides import SavedSide, Side, side_of
from tflops.results.certainty import UNKNOWN, Reading
from tflops.results.settings import Settings
from tflops.sources.members import Bundle, Member

_SIZE = LIMITS["max_size"]


def bundle_size(bundle: Bundle, most: int) -> ModelCheck:
    """A bundle ships as one model, so a limit on size holds for the whole of it too."""
    limit = _SIZE._replace(label="bundle size")
    return ModelCheck.of(bundle.name, held("max_size", limit, Reading(bundle.size), most, False))


def total_size(title: str, models: Iterable[Member], most: int) -> ModelCheck:
    """A bundle counts once, as a whole."""
    sizes, bundles = [], set()
    for each in models:
        size, why = size_of(each), f"the size of {each.name} is not known"
        if each.bundle:
            bundles.add(each.bundle)
        else:
            sizes.append(Reading(reason=why) if each.is_linked or not size else Reading(size))
    total = sum(sizes, Reading(sum(each.size for each in bundles)))
    limit = _SIZE._replace(label="total size")
    return ModelCheck.of(title, held(TOTAL_SIZE, limit, total, most, False))


def amounts_of(side: Side, terms: Terms) -> Amounts:
    """A model counts as its costliest signature does, figure by figure."""
    reports = (
        side.report(name, terms.settings) for name in side.selected_signatures(terms.settings)
    )
    return _combined([amounts_in(side, each, terms) for each in reports], is_a_sum=False)


def in_place_of(
    lost: Sequence[tuple[str, BaselineEntry]], gained: Sequence[Amounts], terms: Terms
) -> list[LimitCheck]:
    """The growth of the gained models, together, over the lost ones, together."""
    before, doubt = [], None
    for name, entry in lost:
        try:
            with faults_as_errors():
                side = side_of(entry, terms.settings)
                before.append(amounts_of(side, terms))
            if isinstance(side, SavedSide) and _sizing(side.settings) != _sizing(terms.settings):
                doubt = f"{name} was saved with other flags"
        except TflopsError:
            before.append({})
    old, new = _combined(before, is_a_sum=True), _combined(gained, is_a_sum=True)
    whose = f" of {len(gained):,} new models" if len(gained) > 1 else ""
    against = f"{whose} against {some_of([name for name, _ in lost])}"
    checks = [
        replace(each, label=each.label.replace(" against the baseline", against))
        for each in growth(old, new, terms, terms.settings.target)
    ]
    return [doubted(each, doubt) for each in checks] if doubt else checks


def _sizing(settings: Settings | None) -> object:
    """The settings that change what is counted."""
    if settings is None:
        return None
    sizes = settings.input_shapes, settings.batch, settings.context, settings.rescale
    return sizes, settings.loop_iterations, dict(settings.assume)


def _combined(each: Sequence[Amounts], *, is_a_sum: bool) -> Amounts:
    def combine(label: str, case: str) -> Reading:
        parts = [amounts.get(label, {}).get(case, UNKNOWN) for amounts in each]
        total = sum(parts, Reading(0))
        count = total.counted if is_a_sum else max(part.counted for part in parts)
        return Reading.of(count, is_exact=total.is_exact, reason=total.reason)

    cases = {label: its for amounts in each for label, its in amounts.items()}
    return {label: {case: combine(label, case) for case in its} for label, its in cases.items()}
