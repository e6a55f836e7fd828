"""TensorFlow's Einsum, of one or two operands."""

from math import prod

from tflops.base.cost import Cost, Kind
from tflops.base.graph import Shape
from tflops.ops.axes import products
from tflops.ops.node import Node, NotStated, require
from tflops.ops.rule import Roles, Rule
from tflops.ops.shapes import broadcast, contracted, equal_size

_ELLIPSIS = "..."


def parse_equation(node: Node) -> tuple[list[dict[str, Shape]], str]:
    """Return each input's sizes by label, and the output's labels. `.` is an ellipsis."""
    equation = node.options.text("equation").replace(" ", "").replace(_ELLIPSIS, ".")
    inputs, arrow, output = equation.partition("->")
    if not arrow:
        raise NotStated
    terms = inputs.split(",")
    require(len(terms) == len(node.inputs) <= 2, "its equation does not match its inputs")
    return [_sizes(term, node.shape(i)) for i, term in enumerate(terms)], output


def _sizes(term: str, shape: Shape) -> dict[str, Shape]:
    before, ellipsis, after = term.partition(".")
    spanned = len(shape) - len(before + after)
    require(spanned == 0 or (spanned > 0 and ellipsis), "its equation does not match a rank")
    named = shape[: len(before)] + shape[len(before) + spanned :]
    sizes: dict[str, Shape] = {
        label: (size,) for label, size in zip(before + after, named, strict=True)
    }
    return sizes | {".": shape[len(before) :][:spanned]}


def _output_sizes(label: str, inputs: list[dict[str, Shape]]) -> Shape:
    found = [sizes[label] for sizes in inputs if label in sizes]
    require(found, "its output has a label that no input has")
    if label == "." or len(found) == 1:
        return broadcast(*found)
    return (equal_size(found[0][0], found[1][0], f"the sizes of {label} differ"),)


def terms(node: Node) -> tuple[list[str], str]:
    """Return a label for every axis of the inputs and of the output.

    The axes under an ellipsis get made-up labels, which are numbered from the right.
    """
    inputs, output = parse_equation(node)
    spans = [len(sizes["."]) for sizes in inputs]
    written = node.options.text("equation").replace(" ", "").partition("->")[0].split(",")

    def expand_ellipsis(term: str, span: int) -> str:
        return term.replace(_ELLIPSIS, ".").replace(".", "".join(map(chr, range(span, 0, -1))))

    return list(map(expand_ellipsis, written, spans)), expand_ellipsis(output, max(spans))


def shape(node: Node) -> Shape:
    inputs, output = parse_equation(node)
    return tuple(size for label in output for size in _output_sizes(label, inputs))


def cost(node: Node) -> Cost:
    """Return the cost of one batched product, after summing axes that only one input has."""
    inputs, output = parse_equation(node)
    summed = [set(sizes) - {*output, "."} for sizes in inputs]
    inner = summed[0] & summed[1] if len(inputs) == 2 else set()
    additions = sum(node.size(i) for i, labels in enumerate(summed) if labels - inner)
    if len(inputs) == 1:
        return Cost(rest=additions)
    depth = prod(contracted(inputs[0][label][0], inputs[1][label][0]) for label in inner)
    return Cost(macs=node.out * depth, rest=additions)


RULES = {
    "FlexEinsum": Rule(
        Kind.MATMUL, "out · contracted sizes MACs", shape, cost, roles=Roles()
    ).along(products.einsum(terms))
}
