"""Read a saved JSON report back, whichever release wrote it."""

import json
from typing import Any

from tflops import bounds
from tflops.errors import TflopsError, about
from tflops.reading.data import Bytes
from tflops.results.records import SCHEMA
from tflops.results.report import Report
from tflops.saved.causes import rated
from tflops.sources.members import Source, open_source
from tflops.sources.sniff import HEAD_BYTES, Form, form_of, narrow
from tflops.text import decode


def load_report(saved: Source) -> Report:
    """Read what `tflops show --format json` wrote, from a path or from bytes."""
    whole, _ = open_source(saved)
    with about(whole.name):
        return report_in(whole.data)


def text_of(data: Bytes) -> str:
    bounds.enforce("a saved result's bytes", data.size, bounds.SAVED_BYTES)
    return decode(data.read(0, data.size))


def is_json(data: Bytes) -> bool:
    head = data.read(0, HEAD_BYTES)
    start = narrow(head).lstrip(b"\xef\xbb\xbf\xfe\xff \t\r\n")
    return (start[:1] in (b"{", b"[") or b'"schema"' in start) and form_of(head) is Form.TEXT


def parse_json(text: str, what: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise TflopsError(f"not {what}: its JSON is invalid ({error})") from None


def report_in(data: Bytes) -> Report:
    from tflops.saved.typed import typed

    document = parse_json(text_of(data), "a saved report")
    if not isinstance(document, dict) or "schema" not in document:
        raise TflopsError("not a saved report; save one with `tflops show MODEL -o report.json`")
    if (schema := typed(int, document["schema"], "saved report", "schema")) > SCHEMA:
        raise TflopsError(
            f"this report has schema {schema}, which is newer than {SCHEMA}; upgrade tflops"
        )
    report = _consistent(typed(Report, document, "saved report"))
    return rated(report, stated=document.get("certainty", ()))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if any(found[key] != value for key, value in pairs if found[key] is not value):
        raise ValueError("a key has two values")
    return found


def _consistent(report: Report) -> Report:
    positions = [i for each in report.blocks for i in each.ops]
    positions += [i for each in report.hints for i in (each.layer, *each.ops)]
    if not all(0 <= i < len(report.ops) for i in positions):
        raise TflopsError("not a valid saved report: it refers to a row that it lacks")
    if report.signature not in [each.name for each in report.signatures]:
        raise TflopsError("not a valid saved report: its signature is not among its signatures")
    return report
