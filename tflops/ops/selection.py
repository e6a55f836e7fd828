"""Sorting, searching and suppression: no MACs, and work that depends on the data."""

import numpy as np

from tflops.base.cost import Cost, Kind, Status
from tflops.base.graph import Shape
from tflops.ops.axes import broadcasting, products
from tflops.ops.node import Node, NotStated, require
from tflops.ops.rule import CostRule, FoldRule, Rule, ShapeRule, per_input
from tflops.ops.shapes import checked_shape, same
from tflops.ops.symbolic import Undetermined, is_plain, smaller, unknown

_OVERLAP_TEST = 12  # operations in one intersection-over-union


def ceil_log2(count: int) -> int:
    """⌈log2 count⌉, and at least 1."""
    return max(1, (count - 1).bit_length()) if is_plain(count) else unknown()


def estimate(
    formula: str, shape: ShapeRule | None, cost: CostRule, fold: FoldRule | None = None
) -> Rule:
    return Rule(Kind.SELECTION, f"about {formula}", shape, cost, fold, Status.ESTIMATED, data=())


def top_k_shape(node: Node) -> list[Shape]:
    x = node.shape(0, at_least=1)
    (k,) = node.sizes(1, 1)
    require(k <= x[-1], "k is larger than the last axis")
    return [(*x[:-1], k)] * 2


def top_k_cost(node: Node) -> Cost:
    return Cost(rest=node.size(0) * ceil_log2(*node.sizes(1, 1)))


def where_shape(node: Node) -> Shape:
    try:
        count = int(np.count_nonzero(node.array(0)))
    except Undetermined:
        count = unknown()
    return (count, len(node.shape(0)))


def suppression(padded_outputs: int) -> Rule:
    """Return the rule for non-max suppression.

    The kernels pad the first outputs to `max_output_size`, and the last is the number selected.
    """

    def cost(node: Node) -> Cost:
        boxes = node.size(1)
        return Cost(rest=boxes * (ceil_log2(boxes) + _OVERLAP_TEST * smaller(boxes, node.out)))

    return estimate(
        "boxes · (log2 boxes + 12 · kept)",
        lambda node: [*[node.sizes(2, 1)] * padded_outputs, ()],
        cost,
    ).along(broadcasting.by_shape_rule)


def detection_shape(node: Node) -> list[Shape]:
    number = node.options.number
    if not number("max_detections"):
        raise NotStated
    (kept,) = checked_shape([number("max_detections") * number("max_classes_per_detection", 1)])
    return [(1, kept, 4), (1, kept), (1, kept), (1,)]


def detection_cost(node: Node) -> Cost:
    boxes = node.shape(0, 3)[1]
    kept = abs(node.options.number("max_detections"))
    return Cost(rest=node.size(1) + boxes * (20 + _OVERLAP_TEST * kept))


RULES = {
    "TOPK_V2": estimate("in · log2 k", top_k_shape, top_k_cost).along(broadcasting.by_shape_rule),
    "WHERE": estimate(
        "in", where_shape, per_input(1), lambda node: np.argwhere(node.array(0))
    ).along(broadcasting.by_shape_rule),
    "UNIQUE": estimate("in", lambda node: [(unknown(),), node.shape(0, 1)], per_input(1)).along(
        broadcasting.by_shape_rule
    ),
    "BUCKETIZE": estimate("8 · in (a binary search)", same, per_input(8)),
    "NON_MAX_SUPPRESSION_V4": suppression(padded_outputs=1),
    "NON_MAX_SUPPRESSION_V5": suppression(padded_outputs=2),
    "TFLite_Detection_PostProcess": estimate(
        "scores + boxes · (20 + 12 · kept)", detection_shape, detection_cost
    )
    ._replace(data=(2,))
    .along(products.detection),
    "MULTINOMIAL": estimate(
        "2 · in", lambda node: (node.shape(0, 2)[0], *node.sizes(1, 1)), per_input(2)
    )
    ._replace(pure=False)
    .along(broadcasting.by_shape_rule),
    "LSH_PROJECTION": estimate(
        "hashes · in", None, lambda node: Cost(rest=node.size(0) * node.size(1))
    )
    ._replace(data=(0, 2))
    .along(broadcasting.with_fixed_outputs(1)),
    "PosenetDecoderOp": estimate("in", None, per_input(1)).along(
        broadcasting.with_fixed_outputs(4)
    ),
    "SKIP_GRAM": estimate("in", lambda _: (unknown(),), per_input(1)),
}
