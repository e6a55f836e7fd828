"""Graph to report: count a signature, measure its figures, and lay out its rows."""

from typing import Unpack

from tflops.analysis.reporting import report_of, scan_rows
from tflops.analysis.stages import Analysis
from tflops.errors import about
from tflops.graph import Model
from tflops.results.report import Report
from tflops.settings import Counting, Settings, settings_from
from tflops.sources.members import Source, main_model, open_source


def analyze(model: Source, **counting: Unpack[Counting]) -> Report:
    """Count one inference of a model, given as a path or as bytes.

    The keywords are the command line's counting flags, and `rules` for operators of your own.
    """
    report, _ = report_and_graph(model, settings_from(counting))
    with about(report.model):
        return report.settled()


def report_and_graph(
    model: Source, settings: Settings, *, prefers_decoding: bool = False
) -> tuple[Report, Model]:
    """The report works out each of its figures when that is first asked for."""
    main, others = main_model(*open_source(model))
    for_others = Settings(convention=settings.convention, rules=settings.rules)
    with about(main.name):
        analysis = Analysis(main.name, main.read(), settings)
        rows = tuple(row for each in others for row in scan_rows(each, for_others))
        signature = analysis.decoding_signature if prefers_decoding else analysis.default_signature
        return report_of(analysis, signature, rows), analysis.stored
