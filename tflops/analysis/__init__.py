"""Graph to report: count a signature, measure its figures, and lay out its rows."""

from typing import NamedTuple, Unpack

from tflops.analysis.reporting import report_of
from tflops.analysis.scanning import scan_rows
from tflops.analysis.stages import Analysis
from tflops.errors import TflopsError, about
from tflops.graph import Model
from tflops.results.report import Report
from tflops.settings import Counting, Settings, settings_from
from tflops.settings.values import read_switch, whole_number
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
    report, _ = report_and_graph(model, settings_from(counting), Clock(profile, measure, threads))
    with about(report.model):
        return report.settled()


class Clock(NamedTuple):
    """Where a report's times come from, if it has any."""

    log: Source | None
    measures: bool
    threads: int | None

    def checked(self, settings: Settings) -> "Clock":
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
    model: Source, settings: Settings, clock: Clock, *, prefers_decoding: bool = False
) -> tuple[Report, Model]:
    """A lazy report, which works out each figure on first use, and the graph that it is of."""
    clock = clock.checked(settings)
    main, others = main_model(*open_source(model))
    for_others = Settings(convention=settings.convention, rules=settings.rules)
    with about(main.name):
        analysis = Analysis(main.name, graph := main.read(zeros=settings.zeros), settings)
        rows = tuple(row for each in others for row in scan_rows(each, for_others))
        signature = analysis.decoding_signature if prefers_decoding else analysis.default_signature
        report = report_of(analysis, signature, rows)
        if clock.measures:
            from tflops.profiles.measuring import measured

            if not analysis.count(signature).variant.is_exportable:
                raise TflopsError("--measure cannot run it, because its runtime sets its sizes")
            report = measured(report, main, graph, signature, clock.threads or 1)
    if clock.log is not None:
        from tflops.profiles import with_log

        report = with_log(report, graph, signature.subgraph, clock.log)
    return report, graph
