"""Matrix products, and the attention operators that are made of them."""

from tflops.cost import Cost, Kind
from tflops.graph import Shape
from tflops.ops.axes import layout, products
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
    """The input says it where the rows are not known, and the output where the width is not."""
    units, inner = node.shape(1, 2)
    return node.out * inner if is_unknown(node.size(0)) else node.size(0) * units


def matmul(adjoint_a: str, adjoint_b: str) -> Rule:
    """A batched product, given the names of the options that transpose its operands."""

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
        products.product(adjoint_a, adjoint_b)
    )


def attention(key_axis: int) -> Rule:
    """Fused attention, given the axis of its keys that counts positions."""

    def cost(node: Node) -> Cost:
        batch, heads_or_queries, queries_or_heads, depth = node.shape(0, 4)
        scores = batch * heads_or_queries * queries_or_heads * node.shape(1, 4)[key_axis]
        scale_mask_softmax = 1 + node.has(3) + 5
        return Cost(macs=2 * scores * depth, rest=scale_mask_softmax * scores)

    formula = "2 · batch · heads · queries · keys · depth MACs"
    return Rule(Kind.ATTENTION, formula, same, cost, data=(0, 1, 2), roles=Roles())


def runtime_bmm_cost(node: Node) -> Cost:
    return Cost(macs=node.out * node.shape(0, at_least=1)[-1])


def experts_cost(node: Node) -> Cost:
    active, hidden = node.options.number("num_active_experts"), node.options.number("hidden_dim")
    if active <= 0 or hidden <= 0:
        raise NotStated
    return Cost(macs=3 * node.size(0) * active * hidden)


RULES = {
    "FULLY_CONNECTED": layer(
        Kind.MATMUL,
        "in · units",
        fully_connected_shape,
        fully_connected_macs,
        Roles(bias=2),
        logged=True,
    ).along(products.dense, layout.reshape_pins),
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
    ).along(products.by_token),
}
