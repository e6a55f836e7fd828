"""Fourier transforms, and audio front ends."""

from math import log2, prod

from tflops.base.cost import Cost, Kind, Status
from tflops.base.graph import Shape
from tflops.ops.axes import broadcasting, products
from tflops.ops.node import Node, NotStated, require
from tflops.ops.rule import Rule, moves, per_input, per_output
from tflops.ops.shapes import checked_shape, same
from tflops.ops.symbolic import larger, require_not_batch


def real_fft(points: int) -> int:
    """Return the usual estimate of the operations in a real FFT."""
    return round(2.5 * points * log2(points)) if points > 0 else 0


def rfft_2d_shape(node: Node) -> Shape:
    height, width = node.ints(1, 2)
    require(min(height, width) > 0, "an FFT length is not positive")
    return (*node.shape(0, at_least=2)[:-2], height, width // 2 + 1)


def rfft_2d_cost(node: Node) -> Cost:
    transforms = prod(node.shape(0, at_least=2)[:-2])
    return Cost(rest=transforms * real_fft(prod(node.ints(1, 2))))


def rfft_cost(node: Node) -> Cost:
    return Cost(rest=prod(node.shape(0)[:-1]) * real_fft(*positive_options(node, "fft_length")))


def filter_bank_cost(node: Node) -> Cost:
    """Count a multiplication and an addition for each entry of the two weight tables."""
    return Cost(rest=2 * node.total_size(1, 2))


def positive_options(node: Node, *names: str) -> list[int]:
    """Return the values of these options. Raise `NotStated` unless all are positive."""
    if min(values := [node.options.number(name) for name in names]) <= 0:
        raise NotStated
    return values


def frame_count(samples: int, window: int, stride: int) -> int:
    return larger(0, (require_not_batch(samples, "a framing depends on it") - window) // stride + 1)


def frame_cost(window: int) -> int:
    """Return the operations of a window function, and an FFT of the next power of two."""
    return window + real_fft(1 << (window - 1).bit_length())


def spectrogram_shape(node: Node) -> Shape:
    (samples, channels) = node.shape(0, 2)
    (window, stride) = positive_options(node, "window_size", "stride")
    return (channels, frame_count(samples, window, stride), 2 ** (window - 1).bit_length() // 2 + 1)


def spectrogram_cost(node: Node) -> Cost:
    (window,) = positive_options(node, "window_size")
    return Cost(rest=prod(node.output.sizes[:2]) * frame_cost(window) + 3 * node.out)


def mfcc_cost(node: Node) -> Cost:
    """Count weighting each bin into two bands, their logarithms, and a cosine transform."""
    (bands,) = positive_options(node, "filterbank_channel_count")
    frames = prod(node.shape(0, 3)[:2])
    return Cost(rest=4 * node.size(0) + frames * bands + 2 * bands * node.out)


def frontend_frames(node: Node) -> tuple[int, int]:
    """Return the samples in a window, and the number of windows.

    The options give times in milliseconds.
    """
    rate, *times = positive_options(node, "sample_rate", "window_size", "window_step")
    window, step = (rate * time // 1000 for time in times)
    require(window and step, "a window or its step is shorter than a sample")
    return window, frame_count(node.shape(0, 1)[0], window, step)


def frontend_shape(node: Node) -> Shape:
    (channels, stride) = positive_options(node, "num_channels", "frame_stride")
    number = node.options.number
    stacked = 1 + number("left_context") + number("right_context")
    return checked_shape((-(-frontend_frames(node)[1] // stride), channels * stacked))


def frontend_cost(node: Node) -> Cost:
    window, frames = frontend_frames(node)
    return Cost(rest=frames * frame_cost(window) + node.out)


def estimate_of(count: int) -> Rule:
    formula = f"about {count} · in"
    return Rule(Kind.SIGNAL, formula, same, per_input(count), status=Status.ESTIMATED, data=(0,))


_FFT = Rule(Kind.SIGNAL, "2.5 · n · log2 n for each transform", cost=rfft_cost, data=(0,))
_HISTORY = moves(None)._replace(pure=False)

RULES = {
    "RFFT2D": _FFT._replace(shape=rfft_2d_shape, cost=rfft_2d_cost).along(
        products.fourier_transform
    ),
    "SignalRfft": _FFT,
    "SignalIrfft": _FFT,
    "SignalWindow": Rule(Kind.SIGNAL, "out", same, per_output(1)),
    "SignalFftAutoScale": estimate_of(2),
    "SignalEnergy": Rule(Kind.SIGNAL, "3 · out", cost=per_output(3)),
    "SignalFilterBank": Rule(Kind.SIGNAL, "2 · weights", cost=filter_bank_cost, data=(0, 1, 2)),
    "SignalFilterBankSquareRoot": estimate_of(2),
    "SignalFilterBankSpectralSubtraction": estimate_of(7),
    "SignalFilterBankLog": estimate_of(2),
    "SignalPCAN": estimate_of(8),
    "SignalOverlapAdd": Rule(Kind.SIGNAL, "in", cost=per_input(1), pure=False),
    "SignalFramer": _HISTORY,
    "SignalStacker": _HISTORY,
    "SignalDelay": _HISTORY._replace(shape=same),
    "CIRCULAR_BUFFER": _HISTORY,
    "AudioSpectrogram": Rule(
        Kind.SIGNAL, "frames · (window + FFT) + 3 · out", spectrogram_shape, spectrogram_cost
    ).along(broadcasting.by_shape_rule),
    "Mfcc": Rule(
        Kind.SIGNAL,
        "4 · in + frames · bands + 2 · bands · out",
        lambda node: (*node.shape(0, 3)[:2], *positive_options(node, "dct_coefficient_count")),
        mfcc_cost,
        data=(0,),
    ).along(broadcasting.by_shape_rule),
    "AudioMicrofrontend": Rule(
        Kind.SIGNAL, "frames · (window + FFT) + out", frontend_shape, frontend_cost
    ).along(broadcasting.by_shape_rule),
}
