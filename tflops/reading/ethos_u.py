"""Decode the driver payload of an `ethos-u` operator: which NPU it is for, and which layers it
runs.

Vela compiles a part of a model into a stream of 32-bit commands. Most of them set a register, such
as the output's height. The others start a layer, whose sizes are then in the registers.
"""

import struct
from collections import Counter
from collections.abc import Iterator, Mapping
from enum import IntEnum

from tflops.base.graph import NpuLayer, Program

ETHOS_U = "ethos-u"  # the operator's type
PAYLOAD, WEIGHTS, FAST_SCRATCH = 0, 1, 3  # among the operator's inputs
_PRODUCTS = {0: "u55", 1: "u65", 2: "u85"}
# The low 16 bits of a command.
_HAS_PAYLOAD = 1 << 14
_FIRST_REGISTER = 0x100
_CODE_BITS = 0x3FF
_STOP = 0
_CONVOLUTION = 2
_DEPTHWISE = 3
_POOLING = 5
_ELEMENTWISE = 6
_RESIZE = 7
_IGNORED_COMMANDS = range(0x10, 0x14)  # DMA, waits and counters
# Two of the modes of a pooling command.
_SUM_OVER_DEPTH = 2
_NO_POOLING = 4
_MULTIPLY = 0  # a parameter of an elementwise command
_LAYER_NAMES = {
    _CONVOLUTION: "CONVOLUTION",
    _DEPTHWISE: "DEPTHWISE",
    _POOLING: "POOLING",
    _ELEMENTWISE: "ELEMENTWISE",
    _RESIZE: "RESIZE",
}


class _Register(IntEnum):
    INPUT_DEPTH = 0x104
    INPUT_PRECISION = 0x105
    OUTPUT_WIDTH = 0x111
    OUTPUT_HEIGHT = 0x112
    OUTPUT_DEPTH = 0x113
    KERNEL_WIDTH = 0x120
    KERNEL_HEIGHT = 0x121
    KERNEL_STRIDE = 0x122


class _Action(IntEnum):
    CONFIGURATION = 1
    COMMANDS = 2


class _Undecodable(Exception):
    pass


def read_program(payload: bytes) -> Program:
    """Return the NPU and its layers. If decoding fails, the result has the reason."""
    words = list(struct.unpack_from(f"<{len(payload) // 4}I", payload))
    npu = None
    layers = Counter[NpuLayer]()
    try:
        read = {b"COP1": _parse_cop1, b"COP2": _parse_cop2}.get(payload[:4])
        if read is None:
            raise _Undecodable("its payload is in a format that tflops does not know")
        configuration, commands = read(words)
        if configuration >> 28 not in _PRODUCTS:
            raise _Undecodable("it is for an Ethos-U that tflops does not know")
        npu = f"ethos-{_PRODUCTS[configuration >> 28]}-{1 << (configuration & 15)}"
        for layer in _layers(commands):
            layers[layer] += 1
    except _Undecodable as why:
        return Program(npu, tuple(layers.items()), str(why))
    return Program(npu, tuple(layers.items()))


def _parse_cop1(words: list[int]) -> tuple[int, list[int]]:
    """Return the NPU's configuration word and the commands, from a payload that starts COP1."""
    at = 1
    configuration = None
    streams = []
    while at < len(words):
        word = words[at]
        at += 1
        if word & 255 == _Action.CONFIGURATION:
            configuration, _ = _words_at(words, at, 2)
            at += 2
        elif word & 255 == _Action.COMMANDS:
            length = word >> 16 | (word & 0xFF00) << 8  # 24 bits, with the highest 8 stored first
            streams.append(_words_at(words, at, length))
            at += len(streams[-1])
        elif word & 255 not in (3, 4, 5):  # debugging and padding
            raise _Undecodable(f"its payload has an action {word & 255} that tflops does not know")
    if configuration is None or len(streams) != 1:
        raise _Undecodable("its payload does not hold one configuration and one command stream")
    return configuration, streams[0]


def _parse_cop2(words: list[int]) -> tuple[int, list[int]]:
    """Return the NPU's configuration word and the commands, from a payload that starts COP2."""
    header = _words_at(words, 0, 11)
    entry_type, entry_bytes, metadata_bytes = header[4:7]
    configuration = header[10]
    # Each of the two lengths is counted from the word after the one that holds it.
    start = 7 + metadata_bytes // 4
    end = 6 + entry_bytes // 4
    if entry_type != 1 or any(words[end:]):
        raise _Undecodable("its payload holds something other than one command stream")
    return configuration, _words_at(words, start, end - start)


def _words_at(words: list[int], start: int, count: int) -> list[int]:
    if count < 0 or start + count > len(words):
        raise _Undecodable("its command stream is cut short")
    return words[start : start + count]


def _layers(commands: list[int]) -> Iterator[NpuLayer]:
    """Yield the layers that the commands start. A register keeps its value until it is set."""
    registers: dict[int, int] = {}
    words = iter(commands)
    follows_a_multiply = False
    for word in words:
        code = word & 0xFFFF
        parameter = word >> 16
        if code & _HAS_PAYLOAD:
            next(words, None)
            if code & _CODE_BITS >= _FIRST_REGISTER or code & ~(_HAS_PAYLOAD | _CODE_BITS):
                raise _Undecodable(f"it has a command {code:#06x} that tflops does not know")
        elif _FIRST_REGISTER <= code <= _CODE_BITS:
            registers[code] = parameter
        elif code == _STOP:
            return
        elif code in _LAYER_NAMES:
            is_sum = code == _POOLING and parameter == _SUM_OVER_DEPTH
            yield _layer(code, parameter, registers, sums_products=is_sum and follows_a_multiply)
            follows_a_multiply = code == _ELEMENTWISE and parameter == _MULTIPLY
        elif code not in _IGNORED_COMMANDS:
            raise _Undecodable(f"it has a command {code:#05x} that tflops does not know")
    raise _Undecodable("its command stream is cut short")


def _layer(
    code: int, parameter: int, registers: Mapping[int, int], *, sums_products: bool
) -> NpuLayer:
    def size(register: _Register) -> int:
        if register not in registers:
            raise _Undecodable(
                f"a layer runs before its {register.name.lower().replace('_', ' ')} is set"
            )
        return registers[register] + 1

    def taps(extent: _Register, dilation_bit: int) -> int:
        dilation = 1 + (registers.get(_Register.KERNEL_STRIDE, 0) >> dilation_bit & 1)
        return (size(extent) - 1) // dilation + 1

    output = (
        1,
        *map(size, (_Register.OUTPUT_HEIGHT, _Register.OUTPUT_WIDTH, _Register.OUTPUT_DEPTH)),
    )
    name = _LAYER_NAMES[code]
    window = (1, 1)
    depth = 1
    if code in (_CONVOLUTION, _DEPTHWISE) or (code == _POOLING and parameter != _NO_POOLING):
        window = taps(_Register.KERNEL_HEIGHT, 4), taps(_Register.KERNEL_WIDTH, 3)
    if code == _CONVOLUTION or (code == _POOLING and parameter == _SUM_OVER_DEPTH):
        depth = size(_Register.INPUT_DEPTH)
    bits = 8 << (registers.get(_Register.INPUT_PRECISION, 0) >> 2 & 3)
    return NpuLayer("SUM_OF_PRODUCTS" if sums_products else name, output, window, depth, bits)
