"""Reports that stand in for counts which cannot be made again, because only figures were saved."""

from dataclasses import replace

from tflops.analysis.certainty import certainty_of
from tflops.analysis.walk.trace import Cause
from tflops.cost import Certainty, Convention, least_certain
from tflops.report import (
    Certainties,
    EntryPoint,
    Memory,
    Micro,
    Report,
    ScanRow,
    Totals,
    field_names,
)
from tflops.settings import Settings, settings_from


def as_listed(report: Report, entry: EntryPoint) -> Report:
    """What a report tells of a signature that it only lists."""
    settings = (
        report.settings if report.settings.suits_all_signatures else report.settings.without_sizes()
    )
    work = Certainty.EXACT if entry.complete else Certainty.AT_LEAST
    totals = Totals(
        flops=entry.flops,
        macs=entry.macs,
        other_ops=entry.other_ops,
        params=0,
        weight_bytes=0,
        file_bytes=report.totals.file_bytes,
        peak_activation_bytes=None,
        arena_head_bytes=None,
        state_bytes=None,
        complete=entry.complete,
    )
    certainty = Certainties(flops=entry.certainty, macs=work, file_bytes=Certainty.EXACT)
    return replace(
        _figures_only(report.model, entry, totals, certainty, settings),
        signatures=report.signatures,
        micro=report.micro,
    )


def as_scanned(row: ScanRow) -> Report:
    flops, macs, other_ops = row.flops or 0, row.macs or 0, row.other_ops or 0
    totals = Totals(
        flops=flops,
        macs=macs,
        other_ops=other_ops,
        params=row.params or 0,
        weight_bytes=row.weight_bytes or 0,
        file_bytes=row.file_bytes or 0,
        peak_activation_bytes=row.peak_activation_bytes,
        arena_head_bytes=row.arena_head_bytes,
        state_bytes=row.state_bytes,
        complete=row.complete,
        moved_bytes=row.moved_bytes,
    )
    settings = settings_from(row.settings or {})
    if row.settings is None and row.flops != 2 * macs:
        # The first release did not save its convention, so derive the default one again.
        totals = replace(totals, flops=2 * macs)
    stated = row.certainty or certainty_of(
        totals, Convention.MACS, (), has_foreign_operator=not row.complete
    )
    missing = {
        f: Certainty.UNKNOWN for f in field_names(Certainties) if getattr(row, f, None) is None
    }
    certainty = replace(stated, **missing)
    entry = EntryPoint(
        row.signature, totals.flops, macs, other_ops, 0, 0, row.complete, (), certainty.flops
    )
    report = _figures_only(row.model, entry, totals, certainty, settings)
    return replace(report, micro=Micro(settings.target, row.arena_bytes))


def _figures_only(
    model: str, entry: EntryPoint, totals: Totals, certainty: Certainties, settings: Settings
) -> Report:
    return Report(
        model=model,
        signature=entry.name,
        convention=settings.convention,
        inputs=entry.inputs,
        totals=totals,
        ops=(),
        blocks=(),
        hints=(),
        memory=Memory(None, (), None, None),
        signatures=(entry,),
        model_params=totals.params,
        model_weight_bytes=totals.weight_bytes,
        notes=(),
        settings=settings,
        certainty=certainty,
    )


def under(convention: Convention, report: Report, *, is_derivable: bool) -> Report:
    """The same report with its FLOPs derived by another convention."""
    flops = convention.flops
    rows = [row if row.flops is None else row._replace(flops=flops(row.cost)) for row in report.ops]
    own = next(each for each in report.signatures if each.name == report.signature)
    certainty = report.certainty.macs
    if convention is not Convention.MACS and report.certainty.other_ops is not Certainty.EXACT:
        certainty = report.certainty.other_ops if convention is Convention.ALL else certainty
    if any(note.code == Cause.COSTLIEST_BRANCH for note in report.notes):
        certainty = least_certain([certainty, Certainty.AT_LEAST])  # another may be the costliest
    return replace(
        report,
        convention=convention,
        totals=replace(report.totals, flops=flops(own.cost)),
        ops=tuple(rows),
        blocks=tuple(
            replace(block, flops=sum(rows[i].flops or 0 for i in block.ops))
            for block in report.blocks
        ),
        signatures=tuple(replace(each, flops=flops(each.cost)) for each in report.signatures),
        settings=report.settings._replace(convention=convention),
        certainty=replace(report.certainty, flops=certainty if is_derivable else Certainty.UNKNOWN),
    )
