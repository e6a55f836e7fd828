"""Limits on the size of several models together: a bundle, or all models of a budget."""

from collections.abc import Iterable
from dataclasses import replace

from tflops.budget.keywords import Budget
from tflops.budget.limits import LIMITS, TOTAL_SIZE
from tflops.budget.results import ModelCheck
from tflops.budget.verdicts import check_limit
from tflops.compare.entries import size_of
from tflops.results.certainty import Reading
from tflops.results.report import Report
from tflops.sources.members import Bundle, Member


def check_bundle_size(bundle: Bundle, budget: Budget) -> ModelCheck:
    """Check a whole `.litertlm` or `.task` file. It ships as one model, so `max-size` applies."""
    limit = LIMITS["max_size"]._replace(label="bundle size")
    check = check_limit(
        "max_size",
        limit,
        _unless_quantized(Reading(bundle.size), budget),
        budget.limits["max_size"],
    )
    return ModelCheck.of(bundle.name, replace(check, written=budget.written.get("max_size")))


def check_total_size(title: str, models: Iterable[Member | Report], budget: Budget) -> ModelCheck:
    limit = LIMITS["max_size"]._replace(label="total size")
    check = check_limit(
        TOTAL_SIZE, limit, _unless_quantized(total_size(models), budget), budget.total_size
    )
    return ModelCheck.of(title, replace(check, written=budget.written.get(TOTAL_SIZE)))


def _unless_quantized(size: Reading, budget: Budget) -> Reading:
    why = "with --quantize, only the size of each model by itself is estimated"
    return Reading(reason=why) if budget.settings.quantize else size


def total_size(models: Iterable[Member | Report]) -> Reading:
    """Return the size of these models together. A bundle counts once, as a whole."""
    total = Reading(0)
    bundles = set()
    for model in models:
        size = size_of(model)
        if isinstance(model, Report):
            total += model.figure("file_bytes")
        elif model.bundle:
            bundles.add(model.bundle)
        elif model.is_linked or not size:
            total += Reading(reason=f"the size of {model.name} is not known")
        else:
            total += Reading(size)
    return total + Reading(sum(bundle.size for bundle in bundles))
