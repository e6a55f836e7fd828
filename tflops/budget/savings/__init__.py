"""`tflops savings`: find the changes that would make a model smaller or cheaper.

Each kind of saving is a function in `KINDS`. It returns the model as it would be after the change,
or None if the change does not apply. To add a kind, write such a function and add it to the table.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from tflops.base.errors import TflopsError, about
from tflops.base.graph import Model
from tflops.base.targets import EVERY_BUILD
from tflops.budget.keywords import budget_from, refuse_keys_of_a_check
from tflops.budget.results import Verdict
from tflops.budget.savings import exports, graph, waste
from tflops.budget.savings.results import Saving, SavingsResult
from tflops.budget.savings.subject import Candidate, Subject
from tflops.compare.sides import ModelSide
from tflops.micro import file_parts
from tflops.reading.compression import compressed_size
from tflops.reading.data import Bytes
from tflops.results.figures import FIGURES
from tflops.results.notes import Level, note
from tflops.results.options import QUANTIZATION_MODES, shapes_as_flags
from tflops.results.report import Report
from tflops.results.settings import given_only
from tflops.sources.members import Source, open_source
from tflops.sources.search import main_model

# These work on the graph alone.
KINDS: tuple[Callable[[Subject], Candidate | None], ...] = (
    *(partial(exports.quantization, mode) for mode in QUANTIZATION_MODES),
    exports.smaller_input,
    exports.float_edges,
    graph.transposes,
    graph.foldable,
)
# These also read the file's bytes.
KINDS_IN_THE_FILE: tuple[Callable[[Subject, Bytes], Candidate | None], ...] = (
    waste.duplicate_weights,
    waste.repeated_constant,
    waste.unused_data,
    waste.names,
)
_WORTH_SHOWING = 0.01  # the least share of some figure that a change must save
_FIGURES = FIGURES.keys() - {"arena_head_bytes"}


def savings(model: Source, **keywords: Any) -> SavingsResult:
    """Find what would make a model smaller or cheaper. No model is written.

    Args:
        model: A path, a URL or bytes.
        **keywords: The counting flags of `analyze`, and the limits of `check`. With limits, each
            change says whether the model would then fit.

    Returns:
        A `SavingsResult`, whose `savings` has the best change first.

    Raises:
        TflopsError: If the model cannot be read, or a keyword is wrong.

    Example:
        >>> found = tflops.savings("model.tflite", target="cortex-m4", max_memory="12KiB")
        >>> best = found.savings[0]
        >>> found.current.fits, best.change, best.arena_bytes, best.fits
        (False, 'int8', 10096, True)
    """
    given = given_only(keywords)
    refuse_keys_of_a_check(given, "savings")
    budget = budget_from(given)
    if budget.settings.quantize:
        raise TflopsError("savings tries every precision by itself; leave out --quantize")
    if budget.settings.target == EVERY_BUILD:
        raise TflopsError("savings compares arenas on one chip; name it, as in --target cortex-m4")
    member, _ = main_model(*open_source(model))
    with about(member.name):
        side = ModelSide(member.name, member.read(), _FIGURES)
    report = side.report(side.selected_signatures(budget.settings)[0], budget.settings)
    subject = Subject(side, report, budget)
    candidates = [kind(subject) for kind in KINDS]
    with about(member.name):
        candidates += [kind(subject, member.data) for kind in KINDS_IN_THE_FILE]
        compressed, is_exact = compressed_size(member.data)
    found = _ranked(subject, list(filter(None, candidates)))
    notes = [each for each in report.notes if each.level is Level.INCOMPLETE]
    if any(each.change.startswith((*QUANTIZATION_MODES, "input-size")) for each in found):
        notes.append(note("not-exported"))
    return SavingsResult(
        model=member.name,
        signature=report.signature,
        settings=report.settings,
        current=_saving(subject, Candidate("none", "", side, report)),
        savings=tuple(found),
        file_parts=file_parts(side.model),
        compressed_bytes=compressed + (member.weights_size or 0),
        is_compressed_size_exact=is_exact and not (member.weights_size or member.is_linked),
        notes=tuple(notes),
    )


def precision_savings(report: Report, model: Model) -> tuple[Saving, ...]:
    """Count a float model in each other precision, without reading its weights.

    The model as it is comes first. A model that is not float has no savings of this kind.
    """
    if report.settings.quantize or report.precision not in ("float32", "float16"):
        return ()
    side = ModelSide(report.model, model, _FIGURES)
    budget = budget_from({})._replace(settings=report.settings._replace(zeros=False))
    subject = Subject(side, report, budget)
    candidates = [exports.quantization(mode, subject) for mode in QUANTIZATION_MODES]
    current = _saving(subject, Candidate("none", "", side, report))
    return current, *_ranked(subject, list(filter(None, candidates)))


def _ranked(subject: Subject, candidates: list[Candidate]) -> list[Saving]:
    """Keep the changes that help, with those that fit first, and then those that save most."""

    def shares(candidate: Candidate) -> list[float]:
        return [*_shares_saved(subject.report, candidate.report).values(), candidate.other_saving]

    candidates.sort(key=lambda each: (-sum(shares(each)[:-1]), -each.other_saving))
    current = subject.verdict(Candidate("none", "", subject.side, subject.report))
    found = []
    for candidate in candidates:
        saving = _saving(subject, candidate)
        if max(shares(candidate)) >= _WORTH_SHOWING or (
            saving.fits and current is not Verdict.PASS
        ):
            found.append(saving)
    if current not in (None, Verdict.PASS) and not any(each.fits for each in found):
        found += _best_precision_with_a_smaller_input(subject, found)
    # Among the changes that fit, a smaller input comes last, because it costs most in accuracy.
    return sorted(found, key=lambda each: (not each.fits, bool(each.fits and each.input_shapes)))


def _best_precision_with_a_smaller_input(subject: Subject, found: list[Saving]) -> Iterator[Saving]:
    mode = next((each.change for each in found if each.change in QUANTIZATION_MODES), None)
    if mode and (both := exports.smaller_input(subject, mode)):
        yield _saving(subject, both)


def _saving(subject: Subject, candidate: Candidate) -> Saving:
    report = candidate.report
    shares = _shares_saved(subject.report, report)
    is_resized = candidate.change.endswith("input-size")
    return Saving(
        change=candidate.change,
        how=candidate.how,
        totals=report.totals,
        saved_file_bytes=candidate.saved_file_bytes,
        verdict=subject.verdict(candidate),
        estimates=tuple(name for name in candidate.estimates if report.figure(name).is_exact),
        worse=tuple(name for name, share in shares.items() if share <= -_WORTH_SHOWING),
        input_shapes=tuple(shapes_as_flags(report.settings.input_shapes)) if is_resized else (),
        does_not_run=report.micro.runs is False,
    )


def _shares_saved(before: Report, after: Report) -> dict[str, float]:
    """Return the share that is saved of each figure that has a column. Growth is negative."""
    old, new = _headline_figures(before), _headline_figures(after)
    return {name: 1 - new[name] / old[name] for name in old if old[name] and new[name]}


def _headline_figures(report: Report) -> dict[str, float]:
    """Return the FLOPs, the file's size and the memory, with 0 for one that is not known."""
    estimate = report.estimated_file_bytes
    size = (estimate.low_bytes + estimate.high_bytes) / 2 if estimate else report.file_bytes
    memory = "arena_bytes" if report.settings.target else "ram_high_bytes"
    needed = report.figure(memory).value or 0
    return {"flops": report.flops or 0, "file_bytes": size or 0, memory: needed}
