"""The one line with which a failed check says what would make a model fit."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from tflops.base.errors import TflopsError
from tflops.base.units import format_shape
from tflops.budget.absolute import figures_needed_by
from tflops.budget.keywords import Budget
from tflops.budget.results import LimitCheck, Verdict
from tflops.budget.savings.exports import float_edges, quantization, smaller_input
from tflops.budget.savings.subject import FIGURES_OF_A_SAVING, Candidate, Subject
from tflops.compare.sides import ModelSide
from tflops.results.options import QUANTIZATION_MODES
from tflops.results.report import Report


def what_would_fit(
    model: ModelSide, report: Report, budget: Budget, over: Sequence[LimitCheck]
) -> str:
    """Return a sentence about the first change with which the model would pass its budget."""
    side = ModelSide(model.name, model.model, {*figures_needed_by(budget), *FIGURES_OF_A_SAVING})
    subject = Subject(side, side.report(report.signature, budget.settings), budget)
    with suppress(TflopsError):
        for candidate in filter(None, _candidates(subject)):
            if subject.verdict(candidate) is Verdict.PASS:
                return _sentence(candidate, subject.checks(candidate), over)
    return "No other precision or input size is known to make it fit."


def _candidates(subject: Subject) -> Iterator[Candidate | None]:
    """Yield the changes that can be counted without reading weights, with the quickest first."""
    quantized = []
    for mode in () if subject.budget.settings.quantize else QUANTIZATION_MODES:
        quantized.append(quantization(mode, subject))
        yield quantized[-1]
    yield float_edges(subject)
    yield smaller_input(subject)
    if best := next(filter(None, quantized), None):
        yield smaller_input(subject, best.change)


def _sentence(candidate: Candidate, checks: list[LimitCheck], over: Sequence[LimitCheck]) -> str:
    mode, shapes = candidate.report.settings.quantize, candidate.report.settings.input_shapes
    words = [f"as {mode}"] if mode else []
    if candidate.change.endswith("input-size"):
        words.append(f"at {format_shape(shapes[-1][1])}")
    if candidate.change == "float-edges":
        words.append("with integer inputs and outputs")
    change = " and ".join(words)
    change = change[0].upper() + change[1:]
    names = [each.name for each in over if each.figure]
    check = next((each for each in checks if each.name in names), None)
    if check is None:
        return f"{change} it would pass."
    amount = check.amount(check.at_most or check.value)
    return f"{change} it would need {'up to ' if check.at_most else ''}{amount}, which fits."
