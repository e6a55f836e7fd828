"""A report in the formats of tflite-flops and of Model Explorer."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from tflops.base.graph import Model
from tflops.base.text import printable
from tflops.render.columns import and_more
from tflops.results.certainty import Certainty
from tflops.results.report import Report

_Node = tuple[int, int]  # a subgraph, and an operator in it
_RULE = "-" * 30
_GRADIENT = [{"stop": 0, "bgColor": "#ffffff"}, {"stop": 1, "bgColor": "#e8590c"}]


def classic(report: Report) -> str:
    """Scripts parse this, so only a total that is not exact may differ from their pattern."""
    rows = [f"{printable(row.type):18} | {row.flops / 1e6:.1f}" for row in report.ops if row.flops]
    total = f"Total: {report.figure('flops').counted / 1e6:.1f} M FLOPS"
    if not report.totals.complete:
        total += " (INCOMPLETE: it is at least this)"
    elif report.flops is None:
        total += " (NOT EXACT)"
    return "\n".join([f"{'OP_NAME':18} | M FLOPS", _RULE, *rows, _RULE, total]) + "\n"


def overlay(report: Report, model: Model) -> dict[str, Any]:
    """For `model-explorer --node_data_paths`: the times if there are any, and else the FLOPs."""
    if report.profile:
        name = f"Time ({report.profile.unit})"
        values = _times(report)
    else:
        name = "FLOPs" if report.totals.complete else "FLOPs (incomplete)"
        values = _flops(report)
    results = defaultdict[str, dict[str, Any]](dict)
    ids = _graph_ids(model)
    for (subgraph, index), value in values.items():
        results[ids[subgraph]][str(index)] = {"value": value}
    return {
        graph: {"name": name, "results": nodes, "gradient": _GRADIENT}
        for graph, nodes in results.items()
    }


def _times(report: Report) -> Mapping[_Node, float | str]:
    times = defaultdict[_Node, float](float)
    for row in report.ops:
        if row.time is not None:
            times[row.subgraph, row.index] += row.time
    return times


def _flops(report: Report) -> Mapping[_Node, float | str]:
    """The FLOPs of each node, as text where they are not exact."""
    flops = Counter[_Node]()
    unsure = set[_Node]()
    index = 0
    for row in report.ops:
        index = index if row.is_npu_layer else row.index  # such a layer is no node of its own
        flops[row.subgraph, index] += row.flops or 0
        if row.certainty is not Certainty.EXACT:
            unsure.add((row.subgraph, index))
    return {node: and_more(str(n)) if node in unsure else n for node, n in flops.items()}


def _graph_ids(model: Model) -> list[str]:
    keys = {signature.subgraph: signature.name for signature in model.signatures}
    return [
        graph.name or keys.get(i) or (f"subgraph_{i}" if i else "main")
        for i, graph in enumerate(model.subgraphs)
    ]
