"""What kernels ask of the scales and zero points of their tensors."""

from math import inf, isclose, log2

from tflops.base.graph import Quantization, Tensor
from tflops.micro.kernel import Check, KernelCall, Refused, is_quantized, refuse_unless

_NONE = Quantization(scales=0, zero_points=0, scale=0.0, zero_point=0, axis=0)
_LARGEST_BOUND = {"RELU": 0, "RELU_N1_TO_1": 1, "RELU6": 6}
_GATE_SCALE = 2**-12  # of what an LSTM's gates compute


def _of(tensor: Tensor) -> Quantization:
    """A tensor's quantization. TFLite Micro ignores a scale that has no zero point."""
    found = tensor.quantization
    return found if found and found.zero_points else _NONE


def _scale(tensor: Tensor) -> float:
    if not 0 < (scale := _of(tensor).scale) < inf:
        raise Refused(f"an {tensor.dtype} tensor has no scale")
    return scale


def are_given(k: KernelCall) -> None:
    for tensor in (k.input(0), k.output()):
        if is_quantized(tensor):
            _scale(tensor)


def of_the_output(k: KernelCall) -> None:
    refuse_unless(_of(k.output()).scales == 1, "its output must have one scale")


def none_on_int32(k: KernelCall) -> None:
    if k.output().dtype == "int32":
        tensors = k.all if k.op.type == "SUB" else k.all[:2]
        refuse_unless(not any(_of(each).scales for each in tensors), "int32 data with a scale")


def symmetric_int16(k: KernelCall) -> None:
    is_offset = k.input(0).dtype == "int16" and any(_of(each).zero_point for each in k.all)
    refuse_unless(not is_offset, "int16 data with a zero point")


def _alike(tensors: list[Tensor], tolerance: float = 0.0) -> None:
    first, *others = map(_of, tensors)
    for other in others:
        is_alike = (
            abs(first.scale - other.scale) <= tolerance and first.zero_point == other.zero_point
        )
        refuse_unless(is_alike, "its tensors differ in scale or zero point")


def kept_by_a_pool(k: KernelCall) -> None:
    if is_quantized(k.input(0)):
        _alike([k.input(0), k.output()], tolerance=1e-6)


def equal_for_int8(*positions: int) -> Check:
    """These int8 inputs, or all of them, must have the output's scale and zero point."""

    def check(k: KernelCall) -> None:
        if k.input(0).dtype == "int8":
            _alike([*map(k.input, filter(k.has, positions or range(len(k.op.inputs)))), k.output()])

    return check


def of_a_padding(k: KernelCall) -> None:
    if k.has(2):
        equal_for_int8(2)(k)


def _below_one(multiplier: float) -> None:
    refuse_unless(0 < multiplier < 1, "its output's scale is too small for those of its inputs")


def of_a_sum(k: KernelCall) -> None:
    """The kernel shifts its inputs left, and the output's scale must be coarser than the result."""
    if is_quantized(y := k.output()):
        terms = [k.input(0)] if k.op.type == "CUMSUM" else k.all[:-1]
        for term in filter(is_quantized, terms):
            _scale(term)
        if k.op.type == "ADD_N":
            _alike(terms)
        _below_one(
            2 * max(map(_scale, terms)) / 2 ** (15 if y.dtype == "int16" else 20) / _scale(y)
        )


def of_a_difference(k: KernelCall) -> None:
    if is_quantized(k.output()):
        for tensor in k.all:
            _scale(tensor)


def of_a_comparison(k: KernelCall) -> None:
    if k.input(0).dtype == "int8":
        refuse_unless(max(map(_scale, k.all[:2])) < 1, "an input has a scale of 1 or more")


def of_a_hard_swish(k: KernelCall) -> None:
    if is_quantized(k.input(0)):
        _below_one(_scale(k.input(0)) / 128 / _scale(k.output()))


def of_an_activation(k: KernelCall) -> None:
    """A fused activation's bounds must fit an int32 at the output's scale."""
    bound = _LARGEST_BOUND.get(k.op.options.activation or "")
    if bound is not None and k.op.outputs and is_quantized(y := k.output()):
        refuse_unless(bound / _scale(y) < 2**31, "its output's scale is too small")


def _output_is(k: KernelCall, scale: float, zero_point: int, tolerance: float = 0.0) -> None:
    found = _of(k.output())
    is_right = isclose(found.scale, scale, rel_tol=tolerance) and found.zero_point == zero_point
    refuse_unless(
        is_right, f"its output must have scale 1/{1 / scale:.0f} and zero point {zero_point}"
    )


def of_a_softmax(k: KernelCall) -> None:
    x, y = k.input(0), k.output()
    refuse_unless(
        y.dtype == x.dtype or (x.dtype, y.dtype) == ("int8", "int16"), f"{y.dtype} output"
    )
    if x.dtype == "int16":
        _output_is(k, 2**-15, 0, tolerance=0.001)
    elif x.dtype == "int8":
        _output_is(k, *((2**-16, -(2**15), 0.001) if y.dtype == "int16" else (2**-8, -128, 0.0)))
        refuse_unless(
            k.op.options.real("beta") * _scale(x) * 2**26 > 1,
            "its beta or its input's scale is too small",
        )


def of_a_log_softmax(k: KernelCall) -> None:
    if is_quantized(k.input(0)):
        _output_is(k, 1 / 16, 127)
        refuse_unless(_scale(k.input(0)) * 2**26 > 1, "its input's scale is too small")


def of_a_squashing(k: KernelCall) -> None:
    """The scales that LOGISTIC and TANH need."""
    x, y = k.input(0), k.output()
    if x.dtype == "int16":
        refuse_unless(abs(log2(_scale(y)) + 15) < 1e-3, "its output must have scale 1/32768")
        refuse_unless(_scale(x) * 4096 * 3 < 32768, "its input's scale is too large")
    elif x.dtype == "int8" and k.op.type == "LOGISTIC":
        refuse_unless(_of(y).zero_point == -128, "its output must have zero point -128")


def of_a_table(k: KernelCall) -> None:
    table, y = k.input(1), k.output()
    refuse_unless(y.dtype in (table.dtype, "float32"), f"{y.dtype} output")
    refuse_unless(
        y.dtype == table.dtype or not _of(table).zero_point, "a hybrid table with a zero point"
    )


def of_channels(x: Tensor, w: Tensor, axis: int) -> None:
    """The weights have one scale, or one for each channel along this axis."""
    _scale(x)
    found = _of(w)
    if found.scales == 1:
        return
    refuse_unless(found.scales, f"{w.dtype} weights have no scale")
    sizes = {w.shape[axis], *w.shape[found.axis :][:1]} if found.axis < len(w.shape) else set()
    refuse_unless(
        sizes == {found.scales},
        "its weights do not have a scale for each channel",
    )


def of_a_product(x: Tensor, w: Tensor, bias: Tensor | None, y: Tensor) -> None:
    if _of(w).scales > 1:
        of_channels(x, w, 0)
    else:
        _of_a_bias(x, w, bias, _scale(y))


def of_a_gate(x: Tensor, w: Tensor, bias: Tensor) -> None:
    _of_a_bias(x, w, bias, _GATE_SCALE)


def _of_a_bias(x: Tensor, w: Tensor, bias: Tensor | None, output_scale: float) -> None:
    refuse_unless(not _of(w).zero_point, "its weights have a zero point")
    error = abs(_of(x).scale * _of(w).scale - _of(bias).scale) if bias else 0
    refuse_unless(
        error / output_scale <= 0.02, "its bias's scale is not the product of the other two"
    )


def of_a_memory(state: Tensor, w: Tensor, bias: Tensor) -> None:
    """The bias of SVDF's second product must have the scale of that product."""
    error = abs(_of(state).scale * _of(w).scale - _of(bias).scale)
    refuse_unless(error < 1e-5, "its bias's scale is not the product of the other two")
