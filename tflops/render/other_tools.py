"""A report in the formats of tflite-flops and of Model Explorer."""

from collections import Counter, defaultdict
from typing import Any

from tflops.graph import Model
from tflops.render.figures import and_more
from tflops.results.certainty import Certainty
from tflops.results.report import Report
from tflops.text import printable

_RULE = "-" * 30
_GRADIENT = [{"stop": 0, "bgColor": "#ffffff"}, {"stop": 1, "bgColor": "#e8590c"}]


def classic(report: Report) -> str:
    """Scripts parse this, so only a total that is not exact may differ from their pattern."""
    rows = [f"{printable(row.type):18} | {row.flops / 1e6:.1f}" for row in report.ops if row.flops]
    total = f"Total: {report.totals.flops / 1e6:.1f} M FLOPS"
    if not report.totals.complete:
        total += " (INCOMPLETE: it is at least this)"
    elif report.certainty.flops is not Certainty.EXACT and report.totals.flops:
        total += " (NOT EXACT)"
    return "\n".join([f"{'OP_NAME':18} | M FLOPS", _RULE, *rows, _RULE, total]) + "\n"


def overlay(report: Report, model: Model) -> dict[str, Any]:
    """For `model-explorer --node_data_paths`. A figure that is not exact is given as text."""
    flops = defaultdict[int, Counter[int]](Counter)
    unsure = set[tuple[int, int]]()
    index = 0
    for row in report.ops:
        index = index if row.is_npu_layer else row.index  # such a layer is no node of its own
        flops[row.subgraph][index] += row.flops or 0
        if row.certainty is not Certainty.EXACT:
            unsure.add((row.subgraph, index))

    def value(subgraph: int, index: int) -> int | str:
        count = flops[subgraph][index]
        return and_more(str(count)) if (subgraph, index) in unsure else count

    ids = _graph_ids(model)
    return {
        ids[subgraph]: {
            "name": "FLOPs" if report.totals.complete else "FLOPs (incomplete)",
            "results": {str(index): {"value": value(subgraph, index)} for index in operators},
            "gradient": _GRADIENT,
        }
        for subgraph, operators in flops.items()
    }


def _graph_ids(model: Model) -> list[str]:
    keys = {signature.subgraph: signature.name for signature in model.signatures}
    return [
        graph.name or keys.get(i) or (f"subgraph_{i}" if i else "main")
        for i, graph in enumerate(model.subgraphs)
    ]
