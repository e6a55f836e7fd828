"""The kernels of TFLite Micro's signal library."""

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
    bytes_of,
    refuse_unless,
)


def _queue(length: int) -> int:
    return 24 + 4 * length


def _queues(k: KernelCall, length: int) -> Needs:
    count = prod(k.input(0).shape[:-1])
    bounds.enforce("a signal operator's channels", count, bounds.TENSORS)
    return Needs([4 * count] * 2 + [_queue(length)] * count)


def _overlap_add(k: KernelCall) -> Needs:
    x = k.input(0)
    count = prod(x.shape[:-2])
    bounds.enforce("a signal operator's channels", count, bounds.TENSORS)
    return Needs([4 * count] + [bytes_of(x._replace(shape=x.shape[-1:]))] * count)


def _fft_tables(k: KernelCall) -> list[int]:
    return [276 + (5 if k.input(0).dtype == "int16" else 10) * k.number("fft_length")]


def _fft_scratch(k: KernelCall) -> Needs:
    return Needs(scratch=[bytes_of(k.input(0)._replace(shape=(max(0, k.number("fft_length")),)))])


def _stacked(k: KernelCall) -> list[int]:
    frames = k.number("stacker_left_context") + k.number("stacker_right_context") + 1
    return [_queue(k.number("num_channels") * frames)]


def _delay(k: KernelCall) -> Needs:
    return _queues(k, prod(k.input(0).shape[-1:]) + k.number("delay_length"))


def _framer(k: KernelCall) -> Needs:
    step = max(1, k.number("frame_step"))
    refuse_unless(prod(k.input(0).shape[-1:]) % step == 0, "its input is no whole number of steps")
    return _queues(k, rounded_up(k.number("frame_size"), step))


def _on_a_vector(takes: Types, makes: Types, state: int = 0) -> Kernel:
    return Kernel(
        takes, (checks.ranks(1, most=1), checks.makes(makes)), state=state, keeps_type=False
    )


SIGNAL_KERNELS = {
    "SignalFftAutoScale": _on_a_vector(I16, I16),
    "SignalFilterBankSquareRoot": _on_a_vector(U64, U32),
    "SignalEnergy": _on_a_vector(I16, U32, state=8),
    "SignalFilterBankLog": _on_a_vector(U32, I16, state=8),
    "SignalPCAN": _on_a_vector(U32, U32, state=4),
    "SignalFilterBank": _on_a_vector(U32, U64, state=36)._replace(
        tables=lambda k: [8 * k.number("num_channels") + 8], preparing=layers.while_all_are_open
    ),
    "SignalFilterBankSpectralSubtraction": _on_a_vector(U32, U32, state=44)._replace(
        tables=lambda k: [4 * k.number("num_channels")]
    ),
    "SignalStacker": _on_a_vector(I16, I16, state=36)._replace(tables=_stacked),
    "SignalWindow": Kernel(I16, (checks.one_type(),), state=8),
    "SignalRfft": Kernel(F32 | I16 | I32, state=32, tables=_fft_tables, prepare=_fft_scratch),
    "SignalIrfft": Kernel(F32 | I16 | I32, state=24, tables=_fft_tables),
    "SignalDelay": Kernel(I16, state=20, prepare=_delay),
    "SignalFramer": Kernel(I16, (checks.makes(I16),), state=28, prepare=_framer, keeps_type=False),
    "SignalOverlapAdd": Kernel(F32 | I16, state=24, prepare=_overlap_add),
}
