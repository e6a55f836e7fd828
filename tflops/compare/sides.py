"""The two sides of a comparison, each a model or a saved report, and how to make them alike."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from tflops.analysis import Analysis
from tflops.analysis.certainty import rated_again
from tflops.cost import Convention, total
from tflops.errors import about
from tflops.graph import Model, Shape, Signature, is_known
from tflops.report import EntryPoint, Input, Note, Report
from tflops.saved import is_json, parse_json, report_from, text_of
from tflops.settings import Settings
from tflops.sources.members import Source, only_model, open_source
from tflops.units import format_shape


class Uncounted(NamedTuple):
    """A model that can still be counted in whatever way the other side was."""

    name: str
    model: Model

    @property
    def signatures(self) -> tuple[Signature, ...]:
        return self.model.signatures

    def report(self, settings: Settings) -> Report:
        with about(self.name):
            analysis = Analysis(self.name, self.model, settings)
            return analysis.report(analysis.default_signature)


Side = Report | Uncounted


def open_side(source: Source | Report) -> Side:
    if isinstance(source, Report):
        return source
    whole, wanted = open_source(source)
    with about(whole.name):
        if is_json(whole.data):
            return report_from(parse_json(text_of(whole.data), "a saved report"))
    return Uncounted(*only_model(whole, wanted))


def under(convention: Convention, report: Report) -> Report:
    """The same report with its FLOPs derived by another convention."""
    if convention is report.convention:
        return report
    flops = convention.flops
    rows = [row if row.flops is None else row._replace(flops=flops(row.cost)) for row in report.ops]
    converted = replace(
        report,
        convention=convention,
        totals=replace(report.totals, flops=flops(total([row.cost for row in rows]))),
        ops=tuple(rows),
        blocks=tuple(
            replace(block, flops=sum(rows[i].flops or 0 for i in block.ops))
            for block in report.blocks
        ),
        signatures=tuple(replace(each, flops=flops(each.cost)) for each in report.signatures),
        settings=report.settings._replace(convention=convention),
    )
    return rated_again(converted)


def entry_of(report: Report) -> EntryPoint:
    """The signature that the report's rows are of."""
    entry = next(each for each in report.signatures if each.name == report.signature)
    return replace(entry, flops=report.totals.flops, complete=report.totals.complete)


def counted_like(side: Uncounted, settings: Settings, saved: Settings, entry: EntryPoint) -> Report:
    """Count a model as a saved signature was counted, wherever the settings leave that open."""
    iterations = settings.loop_iterations
    settings = settings._replace(
        loop_iterations=saved.loop_iterations if iterations is None else iterations,
        assume=settings.assume or saved.assume,
    )
    report = side.report(settings)
    sized = [(each.name, each.shape) for each in entry.inputs if each.shape is not None]
    if settings.has_sizes or not saved.has_sizes or same_sizes(report.inputs, entry.inputs):
        return report
    if len(sized) != len(report.inputs) or not all(is_known(shape) for _, shape in sized):
        return report
    by_name = {name for name, _ in sized} == {each.name for each in report.inputs}
    shapes = tuple((name if by_name else None, shape) for name, shape in sized)
    with about(f"at the saved report's {_sizes(entry.inputs)}"):
        return side.report(settings._replace(input_shapes=shapes))


def same_sizes(old: Sequence[Input], new: Sequence[Input]) -> bool:
    """Converters rename and reorder inputs, so neither names nor order need agree."""

    def sizes(inputs: Sequence[Input]) -> list[Shape]:
        return sorted(each.shape or () for each in inputs)

    return sizes(old) == sizes(new)


def differences(old: EntryPoint, old_settings: Settings, new: Report) -> Iterator[Note]:
    """What still makes the two counts unlike."""
    if not same_sizes(old.inputs, new.inputs):
        message = f"The inputs differ: {_sizes(old.inputs)} before, {_sizes(new.inputs)} now."
        yield Note("different-inputs", message)
    if old.name != new.signature and None not in (old.name, new.signature):
        message = f"The signatures differ: {old.name!r} before, {new.signature!r} now."
        yield Note("different-signatures", message)
    guesses = [(each.loop_iterations, dict(each.assume)) for each in (old_settings, new.settings)]
    if guesses[0] != guesses[1]:
        yield Note("different-assumptions", "The two counts rest on different assumptions.")


def _sizes(inputs: Sequence[Input]) -> str:
    return ", ".join(format_shape(each.shape) for each in inputs) or "no input"
