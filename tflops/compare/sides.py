"""One side of a comparison, a model or saved figures, and how two are counted alike."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from tflops.base.errors import TflopsError, about
from tflops.base.graph import Model, Shape
from tflops.base.units import format_shape
from tflops.count.analysis import Analysis
from tflops.count.inputs import chosen_signatures, declared_inputs, default_signature
from tflops.measure.reporting import Reporter
from tflops.results.figures import FIGURES, RAM_FIGURES, Totals
from tflops.results.notes import Note, note
from tflops.results.records import ReadOnly
from tflops.results.report import Input, LiteRT, Micro, Report
from tflops.results.scan_row import ScanRow
from tflops.results.settings import Settings
from tflops.saved.reports import report_in
from tflops.saved.scans import is_json, rows_in, settings_in
from tflops.sources.members import Member, Source, open_source
from tflops.sources.search import only_model


class Countable:
    """A model that can still be counted in whatever way the other side was."""

    def __init__(self, name: str, model: Model, wanted: Collection[str] = FIGURES) -> None:
        self.name = name
        self._model = model
        self._wanted = wanted
        self._reporters: dict[Settings, Reporter] = {}
        self._reports: dict[tuple[str | None, Settings, bool], Report] = {}

    @property
    def signatures(self) -> list[str | None]:
        return [each.name for each in self._model.signatures]

    def input_names(self, signature: str | None) -> set[str]:
        chosen = default_signature(chosen_signatures(self._model, signature))
        return {name for each in declared_inputs(self._model, chosen) for name in each.names}

    def chosen(self, settings: Settings) -> list[str | None]:
        """The signatures that the settings ask for, with the default one first."""
        analysis = self._reporter(settings).analysis
        return list(
            dict.fromkeys(each.name for each in (analysis.default_signature, *analysis.signatures))
        )

    def counted(self, signature: str | None, settings: Settings, *, rows: bool = False) -> Report:
        settings = settings._replace(signature=settings.signature and signature)
        if (key := (signature, settings, rows)) not in self._reports:
            reporter = self._reporter(settings)
            with about(self.name):
                chosen = default_signature(chosen_signatures(self._model, signature))
                self._reports[key] = reporter.report(chosen, has_rows=rows)
        return self._reports[key]

    def _reporter(self, settings: Settings) -> Reporter:
        if settings not in self._reporters:
            with about(self.name):
                analysis = Analysis(self.name, self._model, settings)
            self._reporters[settings] = Reporter(analysis, self._wanted)
        return self._reporters[settings]


class Saved(NamedTuple):
    """The signatures of one model in a saved report or scan. At most one of them has rows."""

    name: str
    settings: Settings | None  # None if it does not say what they were
    reports: dict[str | None, Report]  # the default signature is first

    @property
    def signatures(self) -> list[str | None]:
        return list(self.reports)

    def chosen(self, settings: Settings) -> list[str | None]:
        return self.signatures

    def counted(self, signature: str | None, settings: Settings, *, rows: bool = False) -> Report:
        return self.reports[signature].with_convention(settings.convention)


Side = Countable | Saved


def open_side(source: Source | Report, settings: Settings) -> Side | None:
    """A model or a saved report as one side. None for a saved scan."""
    if isinstance(source, Report):
        return _of_a_report(source)
    whole, wanted = open_source(source)
    with about(whole.name):
        if rows_in(whole.data):
            return None
        if is_json(whole.data):
            return _of_a_report(report_in(whole.data))
    return Countable(*only_model(whole, wanted, zeros=settings.zeros))


def side_of(model: Member | Report | Sequence[ScanRow], settings: Settings) -> Side:
    if isinstance(model, Member):
        with about(model.name):
            return Countable(model.name, model.read(zeros=settings.zeros))
    return _of_a_report(model) if isinstance(model, Report) else _of_rows(model, settings)


def _of_a_report(report: Report) -> Saved:
    settings = report.settings
    if report.litert.partitions is None:
        signatures = [replace(each, totals=_without_ram(each.totals)) for each in report.signatures]
        report = replace(report, totals=_without_ram(report.totals), signatures=tuple(signatures))
    listed = Report(
        report.model,
        signature=None,
        totals=report.totals,
        settings=settings if settings.suits_all_signatures else settings.without_sizes(),
        signatures=report.signatures,
        micro=report.micro,
    )
    others = {
        each.name: replace(listed, signature=each.name, totals=each.totals, inputs=each.inputs)
        for each in report.signatures
        if each.name != report.signature
    }
    return Saved(report.model, settings, {report.signature: report, **others})


def _without_ram(totals: Totals) -> Totals:
    """Drop the RAM of a count that has no partitions.

    Such a count was saved before tflops followed the delegate's rules. Its range was worked out in
    another way, so a comparison with it would show growth where the model has none.
    """
    kept = {name: each for name, each in totals.readings.items() if name not in RAM_FIGURES}
    return replace(totals, readings=ReadOnly(kept))


def _of_rows(rows: Sequence[ScanRow], wanted: Settings) -> Saved:
    """The rows of one model. For each signature, it takes those with the nearest settings.

    A file that was saved for several budgets, or one signature at a time, has rows under several.
    """
    groups = defaultdict[Settings, dict[str | None, ScanRow]](dict)
    for row in rows:
        groups[settings_in(row)][row.signature] = row
    unlike = {each: sum(a != b for a, b in zip(each, wanted, strict=True)) for each in groups}
    nearest, *others = sorted(groups, key=unlike.__getitem__)
    chosen = dict.fromkeys(groups[nearest], nearest)
    for settings in others:
        for signature in groups[settings]:
            rival = chosen.setdefault(signature, settings)
            is_a_tie = rival != settings and unlike[rival] == unlike[settings]
            if is_a_tie and wanted.signature in (None, signature):
                raise TflopsError(
                    "it has this model under several settings, but not these; save it again"
                )
    reports = {name: _of_a_row(groups[its][name], its) for name, its in chosen.items()}
    is_stated = any(row.settings is not None or row.error for row in rows)
    return Saved(rows[0].model, nearest if is_stated else None, reports)


def _of_a_row(row: ScanRow, settings: Settings) -> Report:
    """If the row does not say which convention its FLOPs follow, they are derived again."""
    totals = row.totals.counted_under(settings) if row.settings is None else row.totals
    return Report(
        row.model,
        row.signature,
        _without_ram(totals) if row.partitions is None else totals,
        settings,
        precision=row.precision,
        micro=Micro(settings.target, row.arena_bytes),
        litert=LiteRT(
            min_version=row.min_version,
            flex_ops=row.flex_ops,
            custom_ops=row.custom_ops,
            partitions=row.partitions,
        ),
    )


def partner_of(signature: str | None, own: Side, other: Side) -> list[str | None]:
    """The other side's signature of this name, if any. Two lone ones pair whatever their names."""
    if signature in other.signatures:
        return [signature]
    return other.signatures if len(own.signatures) == len(other.signatures) == 1 else []


def counted_like(
    side: Side, signature: str | None, settings: Settings, other: Report, *, rows: bool = False
) -> Report:
    """Count a model with the flags that a saved count was given, unless the settings override them.

    Only what the user set carries over. A size that comes from the old model would hide a change.
    """
    if isinstance(side, Saved):
        return side.counted(signature, settings)
    saved = other.settings
    settings = settings.inheriting(saved)
    if settings.has_sizes or not saved.has_sizes:
        return side.counted(signature, settings, rows=rows)
    shapes = _for_renamed_inputs(saved, other, side.input_names(signature))
    if any(name is None for name, _ in shapes) and len(side.signatures) > 1:
        settings = settings._replace(signature=signature)
    with about("at the sizes that the saved count was given"):
        return side.counted(
            signature, settings._replace(input_shapes=shapes, batch=saved.batch), rows=rows
        )


def _for_renamed_inputs(
    saved: Settings, report: Report, names: set[str]
) -> tuple[tuple[str | None, Shape], ...]:
    """Converters rename inputs, so a shape that names no input any more goes by its order."""
    old_names = {each.name for each in report.inputs}
    is_alone = len(report.signatures) == 1 and report.inputs
    return tuple(
        (name if name in names else None, shape)
        for name, shape in saved.input_shapes
        if name is None or name in names or name in old_names or is_alone
    )


def were_given_other_sizes(saved: Report, new: Report) -> bool:
    def given(settings: Settings) -> tuple[object, ...]:
        return sorted(shape for _, shape in settings.input_shapes), settings.batch, settings.context

    come_to_the_same = saved.inputs and same_sizes(saved.inputs, new.inputs)
    return given(saved.settings) != given(new.settings) and not come_to_the_same


def same_sizes(old: Sequence[Input], new: Sequence[Input]) -> bool:
    """Converters rename and reorder inputs, so neither names nor order need agree."""

    def sizes(inputs: Sequence[Input]) -> list[Shape]:
        return sorted(each.shape or () for each in inputs)

    return sizes(old) == sizes(new)


def differences(old: Report, new: Report) -> Iterator[Note]:
    """What still makes the two counts unlike."""
    if old.inputs and not same_sizes(old.inputs, new.inputs):
        yield note("different-inputs", old=_sizes(old.inputs), new=_sizes(new.inputs))
    if old.signature != new.signature and None not in (old.signature, new.signature):
        yield note("different-signatures", old=old.signature, new=new.signature)
    guesses = [(each.settings.loop_iterations, dict(each.settings.assume)) for each in (old, new)]
    if guesses[0] != guesses[1]:
        yield note("different-assumptions")


def _sizes(inputs: Sequence[Input]) -> str:
    return ", ".join(format_shape(each.shape) for each in inputs) or "no input"


def refuse_other_settings(old: Report, new: Report, given: Settings) -> None:
    """A count that was saved with other flags says nothing about growth."""
    if (given.has_sizes or given.context) and were_given_other_sizes(old, new):
        raise TflopsError("the baseline was saved at other input shapes; save it again at these")
    loops = old.settings.loop_iterations, given.loop_iterations
    if None not in loops and loops[0] != loops[1]:
        raise TflopsError(
            f"the baseline was saved at --loop-iterations {loops[0]}, and this check is at "
            f"{loops[1]}; save it again, or use git:REF"
        )
    for name, macs in old.settings.assume:
        if dict(given.assume).get(name, macs) != macs:
            raise TflopsError(
                f"the baseline was saved with --assume {name}={macs}, and this check assumes "
                "another cost; save it again, or use git:REF"
            )
