"""Fourier transforms, and TFLite Micro's audio front end."""

from math import log2, prod

from tflops.graph import Shape
from tflops.ops.node import Node, Undetermined, require
from tflops.ops.rule import Cost, Kind, Rule, Status, moves, per_input, per_output
from tflops.ops.shapes import same


def real_fft(points: int) -> int:
    return round(2.5 * points * log2(points)) if points > 0 else 0


def rfft_2d_shape(node: Node) -> Shape:
    height, width = node.ints(1, 2)
    require(min(height, width) > 0, "an FFT length is not positive")
    return (*node.shape(0, at_least=2)[:-2], height, width // 2 + 1)


def rfft_2d_cost(node: Node) -> Cost:
    transforms = prod(node.shape(0, at_least=2)[:-2])
    return Cost(rest=transforms * real_fft(prod(node.ints(1, 2))))


def fft_length(node: Node) -> int:
    if (length := node.options.number("fft_length")) <= 0:
        raise Undetermined
    return length


def rfft_cost(node: Node) -> Cost:
    return Cost(rest=prod(node.shape(0)[:-1]) * real_fft(fft_length(node)))


def filter_bank_cost(node: Node) -> Cost:
    """Each spectrum bin is weighted and added, once from each table."""
    return Cost(rest=2 * node.total_size(1, 2))


def per_element(count: int) -> Rule:
    formula = f"about {count} · in"
    return Rule(Kind.SIGNAL, formula, same, per_input(count), status=Status.ESTIMATED, data=(0,))


_FFT = Rule(Kind.SIGNAL, "2.5 · n · log2 n for each transform", cost=rfft_cost, data=(0,))
_HISTORY = moves(None)._replace(pure=False)

RULES = {
    "RFFT2D": _FFT._replace(shape=rfft_2d_shape, cost=rfft_2d_cost),
    "SignalRfft": _FFT,
    "SignalIrfft": _FFT,
    "SignalWindow": Rule(Kind.SIGNAL, "out", same, per_output(1)),
    "SignalFftAutoScale": per_element(2),
    "SignalEnergy": Rule(Kind.SIGNAL, "3 · out", cost=per_output(3)),
    "SignalFilterBank": Rule(Kind.SIGNAL, "2 · weights", cost=filter_bank_cost, data=(0, 1, 2)),
    "SignalFilterBankSquareRoot": per_element(2),
    "SignalFilterBankSpectralSubtraction": per_element(7),
    "SignalFilterBankLog": per_element(2),
    "SignalPCAN": per_element(8),
    "SignalOverlapAdd": Rule(Kind.SIGNAL, "in", cost=per_input(1), pure=False),
    "SignalFramer": _HISTORY,
    "SignalStacker": _HISTORY,
    "SignalDelay": _HISTORY._replace(shape=same),
    "CIRCULAR_BUFFER": _HISTORY,
}
