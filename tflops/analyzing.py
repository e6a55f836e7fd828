"""One model to its report, with times if the user has a source of them."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple, Unpack

from tflops.base.errors import TflopsError, about
from tflops.base.graph import Model
from tflops.count.analysis import Analysis
from tflops.count.inputs import default_signature
from tflops.measure.reporting import Reporter
from tflops.measure.scanning import scan_rows
from tflops.results.figures import FIGURES
from tflops.results.options import read_switch, whole_number
from tflops.results.report import Report
from tflops.results.settings import Counting, Settings, settings_from
from tflops.sources.members import Source, open_source
from tflops.sources.search import main_model


def analyze(
    model: Source,
    *,
    profile: Source | None = None,
    measure: bool = False,
    threads: int | None = None,
    **counting: Unpack[Counting],
) -> Report:
    """Count one inference of a model, given as a path or as bytes.

    The rows get times from the log in `profile`, or with `measure` from a run on this machine.
    The other keywords are the command line's counting flags, and `rules` for operators of your own.
    """
    timing = TimingSource(profile, measure, threads)
    return report_and_graph(model, settings_from(counting), timing)[0]


class TimingSource(NamedTuple):
    """Where a report's times come from, if it has any."""

    log: Source | None = None
    measures: bool = False
    threads: int | None = None

    def checked(self, settings: Settings) -> "TimingSource":
        if read_switch("measure", self.measures) and self.log is not None:
            raise TflopsError("give --profile or --measure, and not both")
        if self.threads is not None and not self.measures:
            raise TflopsError("--threads is for --measure")
        if self.measures and (settings.rescale or settings.context):
            raise TflopsError(
                "--measure runs the file as it is, so it takes no --rescale or --context"
            )
        return self._replace(threads=whole_number("threads", self.threads, 1, 1024))


def report_and_graph(
    model: Source, settings: Settings, timing: TimingSource, wanted: Collection[str] = FIGURES
) -> tuple[Report, Model]:
    """A report, and the graph that it is of."""
    timing = timing.checked(settings)
    main, others = main_model(*open_source(model))
    for_others = Settings(convention=settings.convention, rules=settings.rules)
    with about(main.name):
        analysis = Analysis(main.name, graph := main.read(zeros=settings.zeros), settings)
        signature = analysis.default_signature
        if timing.log is not None:  # a profiler runs the first signature, unless told otherwise
            signature = default_signature(analysis.signatures)
        rows = tuple(row for each in others for row in scan_rows(each, for_others))
        report = replace(Reporter(analysis, wanted).report(signature), other_models=rows)
        if timing.measures:
            from tflops.profiles.measuring import measured

            if not analysis.count(signature).variant.is_exportable:
                raise TflopsError("--measure cannot run it, because its runtime sets its sizes")
            report = measured(report, main, graph, signature, timing.threads or 1)
    if timing.log is not None:
        from tflops.profiles import with_log

        report = with_log(report, analysis.count(signature), timing.log)
    return report, graph
