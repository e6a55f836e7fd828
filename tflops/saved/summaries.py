"""The figures in a saved report or scan, under the convention that a comparison asks for."""

from dataclasses import replace
from typing import Any

from tflops.cost import Convention, Cost
from tflops.results.certainty import Cause, Certainty, of_value
from tflops.results.figures import FIGURES, Certainties, Reading, Totals
from tflops.results.records import field_names
from tflops.results.report import EntryPoint, Memory, Micro, Report
from tflops.results.scan_row import ScanRow
from tflops.results.summary import Summary
from tflops.saved.causes import causes_in_scan, causes_of, rows_rated
from tflops.settings import Settings, settings_from

_NOT_SAVED = Reading(None, Certainty.UNKNOWN)
_SHARED_BY_SIGNATURES = ("file_bytes", "arena_bytes")


def under(report: Report, convention: Convention) -> Report:
    """The same report, with its FLOPs derived by this convention."""
    if convention is report.convention:
        return report
    flops = convention.flops
    rows = [row if row.flops is None else row._replace(flops=flops(row.cost)) for row in report.ops]
    signatures = [_entry_under(convention, report, each) for each in report.signatures]
    own = next(each for each in signatures if each.name == report.signature)
    per_second = report.settings.per_second(own.flops)
    return replace(
        report,
        convention=convention,
        totals=replace(report.totals, flops=own.flops, flops_per_second=per_second),
        ops=rows_rated(rows, report.convention, convention),
        blocks=tuple(
            replace(block, flops=sum(rows[i].flops or 0 for i in block.ops))
            for block in report.blocks
        ),
        signatures=tuple(signatures),
        settings=report.settings._replace(convention=convention),
        certainty=replace(
            report.certainty,
            flops=own.certainty,
            flops_per_second=of_value(per_second, own.certainty),
        ),
    )


def _entry_under(convention: Convention, report: Report, entry: EntryPoint) -> EntryPoint:
    causes = causes_of(report, entry)
    if Cause.COSTLIEST_BRANCH in causes:  # another one may be the costliest now
        causes.add(Cause.PARTLY_MEASURED)
    flops, certainty = _work(entry.cost, causes, convention)["flops"]
    return replace(entry, flops=flops or 0, certainty=certainty)


def _work(cost: Cost, causes: set[Cause], convention: Convention) -> dict[str, Reading]:
    counts = {"flops": convention.flops(cost), "macs": cost.macs, "other_ops": cost.other_ops}
    return {
        name: Reading(count, FIGURES[name].certainty(count, causes, convention))
        for name, count in counts.items()
    }


def as_listed(report: Report, entry: EntryPoint, convention: Convention) -> Summary:
    """What a report tells of a signature that it only lists."""
    readings = _work(entry.cost, causes_of(report, entry), convention)
    if convention is not report.convention:
        entry = _entry_under(convention, report, entry)
    readings["flops"] = Reading(entry.flops, entry.certainty)
    readings |= {name: report.figure(name) for name in _SHARED_BY_SIGNATURES}
    settings = report.settings._replace(convention=convention)
    if not settings.suits_all_signatures:
        settings = settings.without_sizes()
    summary = _summary(report.model, entry.name, entry.complete, readings, settings)
    return replace(summary, inputs=entry.inputs, signatures=report.signatures, micro=report.micro)


def as_scanned(row: ScanRow, convention: Convention) -> Summary:
    """What a scan's row tells. 0.1.0 saved neither certainties nor its convention."""
    settings, readings = settings_from(row.settings or {}), {}
    for name, figure in FIGURES.items():
        value, certainty = row.figure(name)
        if row.certainty is None or name == "arena_bytes":  # 0.2.0 did not rate the arena
            certainty = figure.certainty(value, causes_in_scan(row, name), Convention.MACS)
        readings[name] = Reading(value, of_value(value, certainty))
    if row.settings is None or convention is not settings.convention:
        readings["flops"] = readings["flops_per_second"] = _NOT_SAVED
        # A scan lacks the counts that the other conventions need.
        is_derivable = convention is Convention.MACS or (
            convention is Convention.ALL and row.other_ops is not None
        )
        if is_derivable and row.macs is not None:
            cost = Cost(macs=row.macs, rest=row.other_ops or 0)
            readings["flops"] = _work(cost, causes_in_scan(row, "flops"), convention)["flops"]
    settings = settings._replace(convention=convention)
    return _summary(row.model, row.signature, row.complete, readings, settings)


def _summary(
    model: str, signature: str | None, complete: bool, saved: dict[str, Reading], settings: Settings
) -> Summary:
    readings = dict.fromkeys(FIGURES, _NOT_SAVED) | saved
    totals: dict[str, Any] = {
        name: readings[name].value if name in readings else complete for name in field_names(Totals)
    }
    return Summary(
        model=model,
        signature=signature,
        convention=settings.convention,
        inputs=(),
        totals=Totals(**totals),
        certainty=Certainties(**{name: each.certainty for name, each in readings.items()}),
        settings=settings,
        micro=Micro(settings.target, readings["arena_bytes"].value),
        memory=Memory(None, (), None, None),
    )
