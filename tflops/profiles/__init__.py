"""Add measured times to a report's rows, from a profile log or from a run on this machine.

`benchmark.py` parses the log of LiteRT's `benchmark_model`, and `matching.py` matches its rows to
operators. `micro.py` does both for TFLite Micro's profiler. `measuring.py` runs the model here.
Each gives a `Timing`, which `timing.py` puts into the report.
"""

import re
from collections import Counter
from dataclasses import replace

from tflops.base import bounds
from tflops.base.errors import TflopsError, about
from tflops.base.graph import Model, Shape, is_known
from tflops.base.text import decode
from tflops.base.units import format_shape
from tflops.count.signature import Count
from tflops.profiles import benchmark, micro
from tflops.profiles.matching import timing_of
from tflops.profiles.timing import Timing, lost_events_error, timing_notes, with_times
from tflops.results.notes import Note
from tflops.results.report import Report
from tflops.sources.members import Source, open_source
from tflops.sources.sniff import HEAD_BYTES, Form, form_of

_WHAT_TO_GIVE = (
    "give the text or CSV of `benchmark_model --enable_op_profiling=true`, "
    "or what TFLite Micro's profiler prints with Log() or LogCsv()"
)
_UNSUPPORTED_LOGS = {
    r"\[(builtin|delegate)\]:\d": "LiteRT's summary does not say which subgraph a row is in",
    r"unique tag|total number of ticks": "it has only a total for each type of operator",
}
_COLOURS = re.compile(r"\x1b\[[0-9;]{0,20}m")  # as a serial monitor leaves them


def with_log(report: Report, counted: Count, log: Source) -> Report:
    """Return the report with the times from a log. Refuse the log of another model or size."""
    model = counted.variant.model
    entry = counted.signature.subgraph
    whole, _ = open_source(log)
    with about(whole.name):
        data = whole.data
        bounds.enforce("a profile log's bytes", data.size, bounds.LOG_BYTES)
        if data.size and form_of(data.read(0, HEAD_BYTES)) is not Form.TEXT:
            raise TflopsError(f"this is not a text log; {_WHAT_TO_GIVE}")
        text = _COLOURS.sub("", decode(data.read(0, data.size)))
        if re.search("Dropping ProfileBuffer event", text, re.I):
            raise lost_events_error("the profiler dropped events, as it keeps only 1,024 a run")
        timing = _timing_in(text, model, entry)
        _refuse_other_sizes(counted, benchmark.input_shapes_in(text))
        return with_timing(report, timing)


def _refuse_other_sizes(counted: Count, logged: list[Shape]) -> None:
    """Raise an error if the model was run at other input sizes than it is counted at.

    A run is taken to have used the stored sizes, except for the inputs whose shapes its log states.
    """
    if counted.variant.is_rescaled or not counted.variant.is_exportable:
        raise TflopsError(
            "its times are of the file as it is, and the count is at other sizes; "
            "export the model at those sizes, and profile that"
        )
    if not all(is_known(each.shape) for each in counted.inputs):
        return  # there are no FLOPs to compare the times with
    shapes = Counter(each.shape for each in counted.inputs)
    resized = Counter(each.shape for each in counted.inputs if each.shape != each.tensor.shape)
    every_resize_is_logged = resized <= Counter(logged)
    every_logged_shape_is_counted = Counter(logged) <= shapes
    if not (every_resize_is_logged and every_logged_shape_is_counted):
        ran = " ".join(map(format_shape, logged or [e.tensor.shape for e in counted.inputs]))
        given = " ".join(map(format_shape, shapes))
        raise TflopsError(
            f"it was run at {ran}, and the count is at {given}; count at that size, "
            "or give the whole text of a run with --input_layer_shape"
        )


def with_timing(report: Report, timing: Timing, *remarks: Note) -> Report:
    """Return the report with these times, the given notes, and notes on the slow operators."""
    report = with_times(report, timing)
    return replace(report, notes=(*report.notes, *remarks, *timing_notes(report)))


def _timing_in(text: str, model: Model, entry: int) -> Timing:
    """Parse a log of either kind. `entry` is the subgraph of the signature that is counted."""
    if events := micro.events_in(text, model):
        return micro.timing_of(events, model, entry)
    for pattern, problem in _UNSUPPORTED_LOGS.items():
        if re.search(pattern, text, re.I):
            raise TflopsError(f"{problem}; {_WHAT_TO_GIVE}")
    if run := benchmark.parse_log(text, entry):
        return timing_of(run, model, entry)
    raise TflopsError(f"it holds no times of operators; {_WHAT_TO_GIVE}")
