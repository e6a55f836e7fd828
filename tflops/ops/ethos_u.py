"""Operators that Vela compiled for an Ethos-U, counted by the layers of their command streams."""

from math import prod

from tflops.base.cost import Cost, Kind, total
from tflops.base.graph import NpuLayer, Program

_KINDS = {
    "CONVOLUTION": Kind.CONVOLUTION,
    "DEPTHWISE": Kind.CONVOLUTION,
    "SUM_OF_PRODUCTS": Kind.MATMUL,
    "POOLING": Kind.POOLING,
    "ELEMENTWISE": Kind.ELEMENTWISE,
    "RESIZE": Kind.RESIZE,
}


def kind_of(layer: NpuLayer) -> Kind:
    return _KINDS[layer.name]


def cost_of(layer: NpuLayer) -> Cost:
    """Return the cost of one NPU layer.

    The U55 and U65 multiply two activations elementwise, and then sum over the depth.
    """
    outputs = prod(layer.output)
    work = outputs * prod(layer.window) * layer.depth
    if kind_of(layer) is Kind.CONVOLUTION:
        return Cost(macs=work, bias=outputs, converter=2 * work + outputs)
    return Cost(macs=work) if kind_of(layer) is Kind.MATMUL else Cost(rest=work)


def program_cost(program: Program) -> Cost:
    return total(cost_of(layer).times(count) for layer, count in program.layers)
