"""Put a report together from the parts of the analysis."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Unpack

from tflops.analysis.inputs import check_names, chosen_signatures, default_signature
from tflops.analysis.measure import Count, Measurement, Meter
from tflops.analysis.notes import note_on_hint, notes_on
from tflops.analysis.parameters import sizes
from tflops.analysis.rows import Layout
from tflops.errors import TflopsError, about
from tflops.graph import UNRANKED, Model, Signature
from tflops.reading.sources import Source, only_model, open_source
from tflops.report import EntryPoint, Input, Memory, Report, Row
from tflops.settings import Counting, Settings, settings_from


def analyze(model: Source, **counting: Unpack[Counting]) -> Report:
    """Count one inference of a model, given as a path or as bytes.

    The keywords are those of the command line: `convention`, `input_shapes`, `batch`,
    `signature`, `loop_iterations` and `assume`.
    """
    settings = settings_from(counting)
    name, graph = only_model(*open_source(model))
    with about(name):
        return report_on(name, graph, settings)


def report_on(name: str, model: Model, settings: Settings) -> Report:
    """The report of the signature that the settings name, or else of the default one."""
    signature = default_signature(chosen_signatures(model, settings.signature))
    check_names(model, [signature] if settings.signature else model.signatures, settings)
    return _report(name, Meter(model), signature, settings)


def reports_on(name: str, model: Model, settings: Settings) -> list[Report]:
    """A report for the signature that the settings name, or else for each."""
    signatures, meter = chosen_signatures(model, settings.signature), Meter(model)
    check_names(model, signatures, settings)
    return [_report(name, meter, signature, settings) for signature in signatures]


def _report(name: str, meter: Meter, signature: Signature, settings: Settings) -> Report:
    model = meter.model
    count, measured = meter.count(signature, settings), meter.measure(signature, settings)
    layout = Layout(count.run, settings.convention, count.parameters, measured.liveness)
    counts = [
        count if each is signature else _other(meter, each, settings) for each in model.signatures
    ]
    weights = {key: weight for each in counts for key, weight in each.parameters.weights.items()}
    hints = [note_on_hint(hint, layout.rows) for hint in layout.hints]
    return Report(
        name,
        signature.name,
        settings.convention,
        _inputs(count),
        measured.totals,
        tuple(layout.rows),
        tuple(layout.blocks),
        tuple(layout.hints),
        _memory(measured, layout.rows),
        tuple(_entry_point(each, settings) for each in counts),
        *sizes(weights.values()),
        (*notes_on(model, count.ports, count.run, settings), *hints),
        settings,
    )


def _other(meter: Meter, signature: Signature, settings: Settings) -> Count:
    """A signature that is only listed keeps its own sizes, unless given ones name its inputs."""
    if settings.signature is None and all(name for name, _ in settings.input_shapes):
        with suppress(TflopsError):
            return meter.count(signature, settings)
    return meter.count(signature, settings._replace(input_shapes=(), batch=None))


def _inputs(count: Count) -> tuple[Input, ...]:
    return tuple(
        Input(port.name, None if port.shape == UNRANKED else port.shape, port.tensor.dtype)
        for port in count.ports
    )


def _entry_point(count: Count, settings: Settings) -> EntryPoint:
    cost = count.run.cost
    counts = settings.convention.flops(cost), cost.macs, cost.other_ops, cost.bias, cost.converter
    return EntryPoint(count.signature.name, *counts, count.complete, _inputs(count))


def _inner_peak(rows: Sequence[Row], caller: int) -> int | None:
    called = takewhile(lambda i: rows[i].depth > rows[caller].depth, range(caller + 1, len(rows)))
    return next((i for i in called if rows[i].live_bytes == rows[caller].live_bytes), None)


def _memory(measured: Measurement, rows: Sequence[Row]) -> Memory:
    if not measured.liveness:
        return Memory(None, (), measured.peak_reason, measured.arena_reason)
    peak = measured.liveness.peak
    at = next((i for i, row in enumerate(rows) if row.live_bytes == peak), None)
    while at is not None and (inner := _inner_peak(rows, at)):
        at = inner
    return Memory(at, tuple(measured.liveness.tensors_at_peak()), None, measured.arena_reason)
