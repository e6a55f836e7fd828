"""The kernels of TFLite Micro's signal library, which turns audio into features.

These rows are part of the table in `kernels.py`. Many of the kernels keep samples from one
inference to the next, in persistent buffers.
"""

from math import prod

from tflops.base import bounds
from tflops.base.units import rounded_up
from tflops.micro import checks, layers
from tflops.micro.kernel import (
    F32,
    I16,
    I32,
    U32,
    U64,
    Kernel,
    KernelCall,
    Needs,
    Types,
    refuse_unless,
    tensor_bytes,
)


def _circular_buffer_bytes(length: int) -> int:
    return 24 + 4 * length


def _circular_buffers(call: KernelCall, length: int) -> Needs:
    """Return two lists of pointers, and a circular buffer of this length for each channel."""
    channels = prod(call.input(0).shape[:-1])
    bounds.enforce("a signal operator's channels", channels, bounds.TENSORS)
    return Needs([4 * channels] * 2 + [_circular_buffer_bytes(length)] * channels)


def _overlap_add(call: KernelCall) -> Needs:
    x = call.input(0)
    channels = prod(x.shape[:-2])
    bounds.enforce("a signal operator's channels", channels, bounds.TENSORS)
    return Needs([4 * channels] + [tensor_bytes(x._replace(shape=x.shape[-1:]))] * channels)


def _fft_tables(call: KernelCall) -> list[int]:
    return [276 + (5 if call.input(0).dtype == "int16" else 10) * call.number("fft_length")]


def _fft_scratch(call: KernelCall) -> Needs:
    return Needs(
        scratch=[tensor_bytes(call.input(0)._replace(shape=(max(0, call.number("fft_length")),)))]
    )


def _stacker_blocks(call: KernelCall) -> list[int]:
    frames = call.number("stacker_left_context") + call.number("stacker_right_context") + 1
    return [_circular_buffer_bytes(call.number("num_channels") * frames)]


def _delay(call: KernelCall) -> Needs:
    return _circular_buffers(call, prod(call.input(0).shape[-1:]) + call.number("delay_length"))


def _framer(call: KernelCall) -> Needs:
    step = max(1, call.number("frame_step"))
    refuse_unless(
        prod(call.input(0).shape[-1:]) % step == 0, "its input is no whole number of steps"
    )
    return _circular_buffers(call, rounded_up(call.number("frame_size"), step))


def _vector_kernel(input_types: Types, output_types: Types, state: int = 0) -> Kernel:
    """Return a kernel whose input and output both have rank 1."""
    return Kernel(
        input_types,
        (checks.rank_between(1, most=1), checks.output_type(output_types)),
        state=state,
        keeps_type=False,
    )


SIGNAL_KERNELS = {
    "SignalFftAutoScale": _vector_kernel(I16, I16),
    "SignalFilterBankSquareRoot": _vector_kernel(U64, U32),
    "SignalEnergy": _vector_kernel(I16, U32, state=8),
    "SignalFilterBankLog": _vector_kernel(U32, I16, state=8),
    "SignalPCAN": _vector_kernel(U32, U32, state=4),
    "SignalFilterBank": _vector_kernel(U32, U64, state=36)._replace(
        init_blocks=lambda call: [8 * call.number("num_channels") + 8],
        prepare_peak=layers.all_operands_prepare_peak,
    ),
    "SignalFilterBankSpectralSubtraction": _vector_kernel(U32, U32, state=44)._replace(
        init_blocks=lambda call: [4 * call.number("num_channels")]
    ),
    "SignalStacker": _vector_kernel(I16, I16, state=36)._replace(init_blocks=_stacker_blocks),
    "SignalWindow": Kernel(I16, (checks.same_type(),), state=8),
    "SignalRfft": Kernel(F32 | I16 | I32, state=32, init_blocks=_fft_tables, prepare=_fft_scratch),
    "SignalIrfft": Kernel(F32 | I16 | I32, state=24, init_blocks=_fft_tables),
    "SignalDelay": Kernel(I16, state=20, prepare=_delay),
    "SignalFramer": Kernel(
        I16, (checks.output_type(I16),), state=28, prepare=_framer, keeps_type=False
    ),
    "SignalOverlapAdd": Kernel(F32 | I16, state=24, prepare=_overlap_add),
}
