"""Measured time for a report's rows, from a profile log or from a run on this machine."""

import re
from dataclasses import replace

from tflops.base import bounds
from tflops.base.errors import TflopsError, about
from tflops.base.graph import Model
from tflops.base.text import decode
from tflops.count.signature import Count
from tflops.profiles import benchmark, micro
from tflops.profiles.matching import timing_of
from tflops.profiles.timing import Timing, notes_on, with_times
from tflops.results.notes import Note
from tflops.results.report import Report
from tflops.sources.members import Source, open_source
from tflops.sources.sniff import HEAD_BYTES, Form, form_of

_WHAT_TO_GIVE = (
    "give the text or CSV of `benchmark_model --enable_op_profiling=true`, "
    "or what TFLite Micro's profiler prints with Log() or LogCsv()"
)
_OTHER_FORMS = {
    r"\[(builtin|delegate)\]:\d": "LiteRT's summary does not say which subgraph a row is in",
    r"unique tag|total number of ticks": "it has only a total for each type of operator",
}
_COLOURS = re.compile(r"\x1b\[[0-9;]{0,20}m")  # as a serial monitor leaves them


def with_log(report: Report, counted: Count, log: Source) -> Report:
    model, entry = counted.variant.model, counted.signature.subgraph
    whole, _ = open_source(log)
    with about(whole.name):
        data = whole.data
        bounds.enforce("a profile log's bytes", data.size, bounds.LOG_BYTES)
        if data.size and form_of(data.read(0, HEAD_BYTES)) is not Form.TEXT:
            raise TflopsError(f"this is not a text log; {_WHAT_TO_GIVE}")
        text = _COLOURS.sub("", decode(data.read(0, data.size)))
        return timed(report, _timing_in(text, model, entry))


def timed(report: Report, timing: Timing, *remarks: Note) -> Report:
    report = with_times(report, timing)
    return replace(report, notes=(*report.notes, *remarks, *notes_on(report)))


def _timing_in(text: str, model: Model, entry: int) -> Timing:
    if events := micro.events_in(text, model):
        return micro.timing_of(events, model, entry)
    for pattern, fault in _OTHER_FORMS.items():
        if re.search(pattern, text, re.I):
            raise TflopsError(f"{fault}; {_WHAT_TO_GIVE}")
    if run := benchmark.run_in(text, entry):
        return timing_of(run, model, entry)
    raise TflopsError(f"it holds no times of operators; {_WHAT_TO_GIVE}")
