"""Make the report for one model. This is the main path through tflops."""

from collections.abc import Collection
from dataclasses import replace
from functools import cache
from typing import NamedTuple, Unpack

from tflops.base.errors import TflopsError, about
from tflops.base.graph import Model, Signature
from tflops.count.counter import ModelCounter
from tflops.count.inputs import default_signature
from tflops.count.signature import Count
from tflops.measure.figures import ModelFigures
from tflops.measure.reporting import build_report, list_signatures, with_rows
from tflops.measure.scanning import scan_rows
from tflops.results.figures import FIGURES
from tflops.results.options import read_switch, whole_number
from tflops.results.report import Report
from tflops.results.scan_row import ScanRow
from tflops.results.settings import Counting, Settings, settings_from
from tflops.sources.members import Member, Source, open_source
from tflops.sources.search import main_model


def analyze(
    model: Source,
    *,
    profile: Source | None = None,
    measure: bool = False,
    threads: int | None = None,
    **counting: Unpack[Counting],
) -> Report:
    """Count one inference of a model, and return its report.

    Args:
        model: A path, a URL or bytes. It can also be an archive or a C file that holds one model.
        profile: A log of `benchmark_model` or of TFLite Micro's profiler, for the rows' times.
        measure: Whether to run the model on this machine, and put those times into the rows.
        threads: The number of threads for `measure`. The default is one.
        **counting: The command line's counting flags, such as `input_shapes`, `convention` or
            `target`. `rules` takes a `CustomRule` for each operator of your own.

    Returns:
        A `Report`. Each of its figures is a number only if it is exact, and is None otherwise.

    Raises:
        TflopsError: If the model cannot be read, or a keyword is wrong.

    Example:
        >>> report = tflops.analyze("model.tflite")
        >>> report.flops, report.params
        (233472, 10698)
        >>> report.ops[0].type, report.ops[0].macs
        ('CONV_2D', 55296)
    """
    timing = TimingSource(profile, measure, threads)
    report, _ = report_and_graph(model, settings_from(counting), timing)
    return report


class TimingSource(NamedTuple):
    """Where a report's times come from, if it has any."""

    log: Source | None = None
    measures: bool = False
    threads: int | None = None

    def checked(self, settings: Settings) -> "TimingSource":
        """Return the same source, or raise if it contradicts itself or the settings."""
        if read_switch("measure", self.measures) and self.log is not None:
            raise TflopsError("give --profile or --measure, and not both")
        if self.threads is not None and not self.measures:
            raise TflopsError("--threads is for --measure")
        if self.measures and (settings.rescale or settings.context or settings.quantize):
            raise TflopsError(
                "--measure runs the file as it is, so it takes no --rescale, --quantize or "
                "--context"
            )
        if self.log is not None and settings.quantize:
            raise TflopsError("a profile is of a model that exists, so it takes no --quantize")
        return self._replace(threads=whole_number("threads", self.threads, 1, 1024))


def report_and_graph(
    source: Source, settings: Settings, timing: TimingSource, wanted: Collection[str] = FIGURES
) -> tuple[Report, Model]:
    """Return a model's report, with the `wanted` figures, and the graph that it describes."""
    timing = timing.checked(settings)
    member, others_in_bundle = main_model(*open_source(source))
    with about(member.name):
        # 1. Read the model.
        model = member.read(zeros=settings.zeros)
        # 2. Count it: walk its operators, and apply each one's formula.
        counter = ModelCounter(member.name, model, settings)
        count = counter.count(_signature_to_report(counter, timing))
        # 3. Measure the figures, for this signature and for the list of all.
        measure = cache(ModelFigures(counter, wanted).measure)
        figures = measure(count)
        signatures = list_signatures(counter, measure)
        # 4. Build the report.
        report = with_rows(build_report(figures, signatures), figures)
        report = replace(report, other_models=_scanned(others_in_bundle, settings))
    return _with_times(report, member, model, count, timing), model


def _signature_to_report(counter: ModelCounter, timing: TimingSource) -> Signature:
    if timing.log is not None:  # a profiler runs the first signature, unless told otherwise
        return default_signature(counter.signatures)
    return counter.default_signature


def _scanned(members: list[Member], settings: Settings) -> tuple[ScanRow, ...]:
    """Return the totals of a bundle's other models. The given sizes are not meant for them."""
    without_sizes = Settings(convention=settings.convention, rules=settings.rules)
    return tuple(row for member in members for row in scan_rows(member, without_sizes))


def _with_times(
    report: Report, member: Member, model: Model, count: Count, timing: TimingSource
) -> Report:
    # Few runs need these modules, and loading them would slow down all the others.
    if timing.log is not None:
        from tflops.profiles import with_log

        return with_log(report, count, timing.log)
    if timing.measures:
        from tflops.profiles.measuring import measured

        with about(member.name):
            if not count.variant.is_exportable:
                raise TflopsError("--measure cannot run it, because its runtime sets its sizes")
            return measured(report, member, model, count.signature, timing.threads or 1)
    return report
