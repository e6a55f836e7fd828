"""Matrix products, and the attention operators that are made of them."""

from fractions import Fraction
from math import prod

from tflops.base.cost import Cost, Kind
from tflops.base.graph import Options, Shape, Tensor
from tflops.ops.axes import products
from tflops.ops.node import Node, NotStated, require
from tflops.ops.rule import Roles, Rule, layer
from tflops.ops.shapes import broadcast, contracted, same
from tflops.ops.symbolic import is_unknown, possibly


def fully_connected_shape(node: Node) -> Shape:
    units, inner = node.shape(1, 2)
    if node.options.number("keep_num_dims"):
        *rows, width = node.shape(0, at_least=1)
        contracted(width, inner)
        return (*rows, units)
    contracted(inner, inner)
    fits = possibly(inner != 0) and possibly(node.size(0) % inner == 0)
    require(fits, "the inner dimensions do not match")
    return (node.size(0) // inner, units)


def fully_connected_macs(node: Node) -> int:
    """Return the MACs from the input's size if that is known, and else from the output's."""
    units, inner = node.shape(1, 2)
    return node.out * inner if is_unknown(node.size(0)) else node.size(0) * units


def matmul(adjoint_a: str, adjoint_b: str) -> Rule:
    """Return the rule for a batched product, given the options that transpose its operands."""

    def matrices(node: Node, i: int, adjoint: str) -> tuple[Shape, int, int]:
        *batch, rows, columns = node.shape(i, at_least=2)
        flipped = node.options.number(adjoint)
        return (tuple(batch), columns, rows) if flipped else (tuple(batch), rows, columns)

    def shape(node: Node) -> Shape:
        batch_a, rows, inner_a = matrices(node, 0, adjoint_a)
        batch_b, inner_b, columns = matrices(node, 1, adjoint_b)
        contracted(inner_a, inner_b)
        return (*broadcast(batch_a, batch_b), rows, columns)

    def macs(node: Node) -> int:
        return node.out * contracted(
            matrices(node, 0, adjoint_a)[2], matrices(node, 1, adjoint_b)[1]
        )

    return layer(Kind.MATMUL, "out · k", shape, macs, Roles()).along(
        products.batch_matmul(adjoint_a, adjoint_b)
    )


def attention(key_axis: int) -> Rule:
    """Return the rule for fused attention, given the axis of its keys that counts positions."""

    def cost(node: Node) -> Cost:
        batch, heads_or_queries, queries_or_heads, depth = node.shape(0, 4)
        scores = batch * heads_or_queries * queries_or_heads * node.shape(1, 4)[key_axis]
        ops_per_score = 1 + 5  # the scale and the softmax
        if node.has(3):
            ops_per_score += 1  # the mask
        return Cost(macs=2 * scores * depth, rest=ops_per_score * scores)

    formula = "2 · batch · heads · queries · keys · depth MACs"
    return Rule(Kind.ATTENTION, formula, same, cost, data=(0, 1, 2), roles=Roles())


def runtime_bmm_cost(node: Node) -> Cost:
    return Cost(macs=node.out * node.shape(0, at_least=1)[-1])


def experts_cost(node: Node) -> Cost:
    active = node.options.number("num_active_experts")
    hidden = node.options.number("hidden_dim")
    if active <= 0 or hidden <= 0:
        raise NotStated
    return Cost(macs=3 * node.size(0) * active * hidden)


def routed_share(node: Node) -> Fraction:
    """Return the share of the experts that a run uses if no two tokens pick the same one.

    It can be above 1.
    """
    tokens = abs(prod(node.inputs[0].shape[:-1])) if node.inputs and node.inputs[0] else 0
    active, experts = map(node.options.number, ("num_active_experts", "num_experts"))
    return Fraction(tokens * active, experts) if min(active, experts) > 0 else Fraction(1)


def expert_weights(options: Options, position: int, tensor: Tensor) -> int | None:
    """Return the parameters in one input. Scales are none, and int4 may be declared as int8."""
    weight_type = options.text("weight_type")
    if weight_type in ("int8", "int4") and position in (4, 6, 8):
        return 0
    return 2 * prod(tensor.shape) if weight_type == "int4" and tensor.dtype == "int8" else None


def delta_cost(node: Node) -> Cost:
    """Count a gated delta update.

    Each step decays the state, reads it for the key, adds to it, and reads it for the query.
    """
    cells = node.size(2) * node.shape(1, 4)[3]
    return Cost(macs=3 * cells, rest=cells + 2 * node.size(2))


def triangular_inverse_cost(node: Node) -> Cost:
    *matrices, _, n = node.shape(0, at_least=2)
    return Cost(macs=prod(matrices) * ((n - 1) * n * (2 * n - 1) // 6))


RULES = {
    "FULLY_CONNECTED": layer(
        Kind.MATMUL,
        "in · units",
        fully_connected_shape,
        fully_connected_macs,
        Roles(bias=2),
        in_converter_estimate=True,
    ).along(products.dense),
    "BATCH_MATMUL": matmul("adj_x", "adj_y"),
    "odml.scaled_dot_product_attention": attention(key_axis=1).along(
        products.attention(query_axis=1, key_axis=1, value_axis=1)
    ),
    "odml.sdpa_transposed": attention(key_axis=2).along(
        products.attention(query_axis=2, key_axis=2, value_axis=3)
    ),
    "odml.runtime_bmm": Rule(
        Kind.MATMUL,
        "out · k MACs, with the whole cache active",
        cost=runtime_bmm_cost,
        data=(0, 1),
        roles=Roles(),
    ),
    "moe": Rule(
        Kind.MATMUL,
        "3 · in · active experts · hidden MACs",
        same,
        experts_cost,
        roles=Roles(weights=3),
        packed_weights=expert_weights,
        expert_share=routed_share,
    ).along(products.along_last_axis),
    "gated_delta_update": Rule(
        Kind.RECURRENT,
        "3 · batch · value heads · steps · key depth · value depth MACs",
        lambda node: [node.shape(2, 4), node.shape(5, 4)],
        delta_cost,
        roles=Roles(),
    ).along(lambda ctx: [ctx.axes(2), ctx.axes(5)]),
    "gdn_tril_inv": Rule(
        Kind.MATMUL,
        "1² + ... + (n - 1)² MACs for each matrix",
        same,
        triangular_inverse_cost,
        roles=Roles(weights=0),
    ),
}
