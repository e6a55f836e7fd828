"""Read a saved JSON report back."""

from tflops.base.errors import TflopsError, about
from tflops.reading.data import Bytes
from tflops.results.report import Report
from tflops.results.row import Row
from tflops.saved.migration import upgraded_report
from tflops.saved.scans import row_from
from tflops.saved.typed import Record, parse_json, schema_of, text_of, totals_in, typed
from tflops.sources.members import Source, open_source


def load_report(saved: Source) -> Report:
    """Read what `tflops show --format json` wrote, from a path or from bytes."""
    whole, _ = open_source(saved)
    with about(whole.name):
        return report_in(whole.data)


def report_in(data: Bytes) -> Report:
    """Return the report that these bytes hold, or raise an error that says what is wrong."""
    with about("not a saved report"):
        document = parse_json(text_of(data))
    if not isinstance(document, dict) or "schema" not in document:
        raise TflopsError("not a saved report; save one with `tflops show MODEL -o report.json`")
    is_old = schema_of(document) == 1
    with about("not a valid saved report"):
        report = typed(Report, _report_fields(upgraded_report(document) if is_old else document))
        return _checked(report)


def _report_fields(document: Record) -> Record:
    """Rearrange a report's JSON into the fields of `Report`, with its figures in `Totals`."""

    def listed(key: str) -> list[Record]:
        return list(typed(list[Record], document.get(key), key))

    totals = typed(Record, document.get("totals"), "totals")
    for name in ("flops", "macs"):
        if name not in totals:
            raise TflopsError(f"totals.{name} is missing")
    totals = totals | typed(Record, document.get("litert", {}), "litert")
    estimate = typed(Record, document.get("estimated_file_bytes") or {}, "estimated_file_bytes")
    totals |= {f"estimated_{name}": size for name, size in estimate.items()}
    whole = {name: document.get(f"model_{name}") for name in ("params", "weight_bytes")}
    return document | {
        "totals": totals_in(totals, document.get("at_least"), "totals."),
        "whole_model": totals_in(whole | {"complete": True}, document.get("model_at_least")),
        "signatures": [
            each | {"totals": totals_in(each, each.get("at_least"), "signatures.")}
            for each in listed("signatures")
        ],
        "other_models": list(map(row_from, listed("other_models"))),
        # pydantic refuses a later release's keys in a named tuple.
        "ops": [{key: row[key] for key in Row._fields if key in row} for row in listed("ops")],
    }


def _checked(report: Report) -> Report:
    """Return the report, after checking that the rows and signature that it refers to exist."""
    positions = [i for each in report.blocks for i in each.ops]
    positions += [i for each in report.hints for i in (each.layer, *each.ops)]
    if not all(0 <= i < len(report.ops) for i in positions):
        raise TflopsError("it refers to a row that it lacks")
    if report.signature not in [each.name for each in report.signatures]:
        raise TflopsError("its signature is not among its signatures")
    return report.with_rows(report.ops)
