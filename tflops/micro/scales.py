"""The requirements that kernels have on the scales and zero points of their tensors.

Each `check_` function raises `Refused` if the kernel would not run. Most of the limits arise
because a kernel turns a ratio of scales into a fixed-point multiplier, which has a limited range.
Throughout, `x` is the input, `w` the weights and `y` the output.
"""

from math import inf, isclose, log2

from tflops.base.graph import Quantization, Tensor
from tflops.micro.kernel import Check, KernelCall, Refused, is_quantized, refuse_unless

_UNQUANTIZED = Quantization(scales=0, zero_points=0, scale=0.0, zero_point=0, axis=0)
_ACTIVATION_MAGNITUDE = {"RELU": 0, "RELU_N1_TO_1": 1, "RELU6": 6}
_GATE_SCALE = 2**-12  # of what an LSTM's gates compute


def _quantization(tensor: Tensor) -> Quantization:
    """Return a tensor's quantization. TFLite Micro ignores a scale that has no zero point."""
    quantization = tensor.quantization
    return quantization if quantization and quantization.zero_points else _UNQUANTIZED


def _require_scale(tensor: Tensor) -> float:
    """Return a tensor's scale, or raise `Refused` unless it is positive and finite."""
    if not 0 < (scale := _quantization(tensor).scale) < inf:
        raise Refused(f"an {tensor.dtype} tensor has no scale")
    return scale


def check_present(call: KernelCall) -> None:
    """Require a scale on the first input and on the output, if they are int8 or int16."""
    for tensor in (call.input(0), call.output()):
        if is_quantized(tensor):
            _require_scale(tensor)


def check_single_output_scale(call: KernelCall) -> None:
    refuse_unless(_quantization(call.output()).scales == 1, "its output must have one scale")


def check_int32_unquantized(call: KernelCall) -> None:
    if call.output().dtype == "int32":
        tensors = call.operands if call.op.type == "SUB" else call.operands[:2]
        refuse_unless(
            not any(_quantization(each).scales for each in tensors), "int32 data with a scale"
        )


def check_symmetric_int16(call: KernelCall) -> None:
    has_zero_point = call.input(0).dtype == "int16" and any(
        _quantization(each).zero_point for each in call.operands
    )
    refuse_unless(not has_zero_point, "int16 data with a zero point")


def _require_same_quantization(tensors: list[Tensor], tolerance: float = 0.0) -> None:
    first, *others = map(_quantization, tensors)
    for other in others:
        is_same = (
            abs(first.scale - other.scale) <= tolerance and first.zero_point == other.zero_point
        )
        refuse_unless(is_same, "its tensors differ in scale or zero point")


def check_pool(call: KernelCall) -> None:
    """Require a quantized pool to keep its input's scale and zero point."""
    if is_quantized(call.input(0)):
        _require_same_quantization([call.input(0), call.output()], tolerance=1e-6)


def same_as_output_for_int8(*positions: int) -> Check:
    """Return a check that these inputs, or else all, are quantized like an int8 output."""

    def check(call: KernelCall) -> None:
        if call.input(0).dtype == "int8":
            checked = positions or range(len(call.op.inputs))
            inputs = [call.input(i) for i in checked if call.has(i)]
            _require_same_quantization([*inputs, call.output()])

    return check


def check_pad_value(call: KernelCall) -> None:
    if call.has(2):
        same_as_output_for_int8(2)(call)


def _require_multiplier_below_one(multiplier: float) -> None:
    refuse_unless(0 < multiplier < 1, "its output's scale is too small for those of its inputs")


def check_sum(call: KernelCall) -> None:
    """Check the scales of ADD, SUB, ADD_N or CUMSUM.

    The kernel shifts its inputs left before it adds them. It can only scale that sum down, so the
    output's scale must be the coarser one.
    """
    y = call.output()
    if not is_quantized(y):
        return
    terms = [call.input(0)] if call.op.type == "CUMSUM" else call.operands[:-1]
    for term in filter(is_quantized, terms):
        _require_scale(term)
    if call.op.type == "ADD_N":
        _require_same_quantization(terms)
    left_shift = 15 if y.dtype == "int16" else 20
    scale_of_sum = 2 * max(map(_require_scale, terms)) / 2**left_shift
    _require_multiplier_below_one(scale_of_sum / _require_scale(y))


def check_squared_difference(call: KernelCall) -> None:
    if is_quantized(call.output()):
        for tensor in call.operands:
            _require_scale(tensor)


def check_comparison(call: KernelCall) -> None:
    if call.input(0).dtype == "int8":
        refuse_unless(
            max(map(_require_scale, call.operands[:2])) < 1, "an input has a scale of 1 or more"
        )


def check_hard_swish(call: KernelCall) -> None:
    if is_quantized(call.input(0)):
        _require_multiplier_below_one(
            _require_scale(call.input(0)) / 128 / _require_scale(call.output())
        )


def check_fused_activation(call: KernelCall) -> None:
    """Require a fused activation's bounds to fit an int32 at the output's scale."""
    bound = _ACTIVATION_MAGNITUDE.get(call.op.options.activation or "")
    if bound is not None and call.op.outputs and is_quantized(y := call.output()):
        refuse_unless(bound / _require_scale(y) < 2**31, "its output's scale is too small")


def _require_output_quantization(
    call: KernelCall, scale: float, zero_point: int, tolerance: float = 0.0
) -> None:
    quantization = _quantization(call.output())
    is_right = (
        isclose(quantization.scale, scale, rel_tol=tolerance)
        and quantization.zero_point == zero_point
    )
    refuse_unless(
        is_right, f"its output must have scale 1/{1 / scale:.0f} and zero point {zero_point}"
    )


def check_softmax(call: KernelCall) -> None:
    x = call.input(0)
    y = call.output()
    refuse_unless(
        y.dtype == x.dtype or (x.dtype, y.dtype) == ("int8", "int16"), f"{y.dtype} output"
    )
    if x.dtype == "int16":
        _require_output_quantization(call, 2**-15, 0, tolerance=0.001)
    elif x.dtype == "int8":
        if y.dtype == "int16":
            _require_output_quantization(call, 2**-16, -(2**15), tolerance=0.001)
        else:
            _require_output_quantization(call, 2**-8, -128)
        refuse_unless(
            call.op.options.real("beta") * _require_scale(x) * 2**26 > 1,
            "its beta or its input's scale is too small",
        )


def check_log_softmax(call: KernelCall) -> None:
    if is_quantized(call.input(0)):
        _require_output_quantization(call, 1 / 16, 127)
        refuse_unless(_require_scale(call.input(0)) * 2**26 > 1, "its input's scale is too small")


def check_logistic_or_tanh(call: KernelCall) -> None:
    x = call.input(0)
    y = call.output()
    if x.dtype == "int16":
        refuse_unless(
            abs(log2(_require_scale(y)) + 15) < 1e-3, "its output must have scale 1/32768"
        )
        refuse_unless(_require_scale(x) * 4096 * 3 < 32768, "its input's scale is too large")
    elif x.dtype == "int8" and call.op.type == "LOGISTIC":
        refuse_unless(_quantization(y).zero_point == -128, "its output must have zero point -128")


def check_embedding_table(call: KernelCall) -> None:
    table = call.input(1)
    y = call.output()
    refuse_unless(y.dtype in (table.dtype, "float32"), f"{y.dtype} output")
    refuse_unless(
        y.dtype == table.dtype or not _quantization(table).zero_point,
        "a hybrid table with a zero point",
    )


def check_channel_scales(x: Tensor, w: Tensor, axis: int) -> None:
    """Require the weights to have one scale, or one for each channel along this axis."""
    _require_scale(x)
    quantization = _quantization(w)
    if quantization.scales == 1:
        return
    refuse_unless(quantization.scales, f"{w.dtype} weights have no scale")
    sizes = (
        {w.shape[axis], *w.shape[quantization.axis :][:1]}
        if quantization.axis < len(w.shape)
        else set()
    )
    refuse_unless(
        sizes == {quantization.scales},
        "its weights do not have a scale for each channel",
    )


def check_fully_connected(x: Tensor, w: Tensor, bias: Tensor | None, y: Tensor) -> None:
    if _quantization(w).scales > 1:
        check_channel_scales(x, w, 0)
    else:
        _check_bias_scale(x, w, bias, _require_scale(y))


def check_lstm_gate(x: Tensor, w: Tensor, bias: Tensor) -> None:
    _check_bias_scale(x, w, bias, _GATE_SCALE)


def _check_bias_scale(x: Tensor, w: Tensor, bias: Tensor | None, output_scale: float) -> None:
    """Require symmetric weights, and a bias whose scale is the input's times the weights'."""
    refuse_unless(not _quantization(w).zero_point, "its weights have a zero point")
    error = (
        abs(_quantization(x).scale * _quantization(w).scale - _quantization(bias).scale)
        if bias
        else 0
    )
    refuse_unless(
        error / output_scale <= 0.02, "its bias's scale is not the product of the other two"
    )


def check_svdf_bias(state: Tensor, w: Tensor, bias: Tensor) -> None:
    """Require the bias's scale to be the state's times that of the time weights, `w`."""
    error = abs(_quantization(state).scale * _quantization(w).scale - _quantization(bias).scale)
    refuse_unless(error < 1e-5, "its bias's scale is not the product of the other two")
