"""The mode `int8`: make every tensor int8, and convert to float and back where no kernel exists."""

from tflops.base.errors import CannotQuantize
from tflops.base.graph import Quantization, Tensor
from tflops.count.quantize.editor import (
    BEFORE_ALL,
    GraphEditor,
    Use,
    one_scale,
    retyped,
    scale_per_channel,
)
from tflops.count.quantize.operators import (
    ACTIVATION_SCALE,
    ACTIVATION_ZERO_POINT,
    FIXED_OUTPUT,
    LAYERS,
    NOT_SIMULATED_FOR_INT8,
    SAME_SCALE,
    WEIGHT_SCALE,
)
from tflops.count.quantize.scales import shared_scales

_ORDINARY = one_scale(ACTIVATION_SCALE, ACTIVATION_ZERO_POINT)
_DELEGATION = "Calibration can also change which operators XNNPACK takes."
_TWO_RANGES = (
    "A tensor goes into two concatenations. It is taken to need a QUANTIZE for one of them, which "
    "the converter leaves out if calibration gives both the same range."
)


def to_int8(editor: GraphEditor, *, has_int8_edges: bool) -> list[str]:
    """Quantize a subgraph, and return a sentence on anything that calibration could change.

    Only a signature's own subgraph `has_int8_edges`. A loop or a branch passes float values.
    """
    if unknown := NOT_SIMULATED_FOR_INT8.intersection(op.type for op in editor.graph.ops):
        raise CannotQuantize(f"tflops cannot tell how the converter would quantize {min(unknown)}")
    quantizer = _Quantizer(editor, has_int8_edges)
    quantizer.run()
    return [_DELEGATION, _TWO_RANGES] if quantizer.depends_on_ranges else [_DELEGATION]


class _Quantizer:
    def __init__(self, editor: GraphEditor, has_int8_edges: bool) -> None:
        self._editor = editor
        self._has_int8_edges = has_int8_edges
        self._shared = shared_scales(editor)
        self._scale_of: dict[Use, Quantization] = {}  # of each int8 input so far
        self.depends_on_ranges = False

    def run(self) -> None:
        editor = self._editor
        for i in filter(editor.is_float, editor.graph.inputs):
            self._place_activation(i, BEFORE_ALL, _ORDINARY if self._has_int8_edges else None)
        for at, op in enumerate(editor.graph.ops):
            scale = None if at in self._shared.float_operators else self._output_scale(at)
            for i in filter(editor.is_float, op.outputs):
                self._place_activation(i, at, scale)
        for i in editor.float_constants():
            self._place_constant(i)

    def _output_scale(self, at: int) -> Quantization:
        op = self._editor.graph.ops[at]
        if op.type in SAME_SCALE:
            scales = (self._scale_of.get(Use(at, position)) for position in range(len(op.inputs)))
            return next(filter(None, scales), _ORDINARY)
        return FIXED_OUTPUT.get(op.type, _ORDINARY)

    def _place_activation(self, i: int, producer: int, scale: Quantization | None) -> None:
        """Convert a tensor for each reader. It is written in int8 if it has a `scale`."""
        editor = self._editor
        original = self._editor.tensors[i]
        if scale:
            editor.tensors[i] = retyped(original, "int8", scale)
        forms = {"int8" if scale else "float32": i}

        def in_form(form: str) -> int:
            """Return the tensor as float32, as int8, or requantized under some other name."""
            if form not in forms:
                is_float = form == "float32"
                converted = original if is_float else retyped(original, "int8", _ORDINARY)
                forms[form] = editor.add(converted)
                editor.insert("DEQUANTIZE" if is_float else "QUANTIZE", i, forms[form], producer)
            return forms[form]

        for use in editor.uses.get(i, ()):
            if use.operator in self._shared.float_operators:
                editor.redirect(use, in_form("float32"))
                continue
            source = self._shared.requantized.get(use)
            if source is not None and i in self._shared.taken_from:
                self.depends_on_ranges = True
            tensor = in_form("int8" if source is None else f"scaled like {source}")
            editor.redirect(use, tensor)
            self._scale_of[use] = editor.tensors[tensor].quantization or _ORDINARY
        for position, output in enumerate(editor.graph.outputs):
            if output == i:
                editor.outputs[position] = in_form("int8" if self._has_int8_edges else "float32")

    def _place_constant(self, i: int) -> None:
        """Give each int8 reader of a constant a copy in the form that it needs."""
        editor = self._editor
        copies: dict[object, int] = {}
        for use in editor.uses[i]:
            if use.operator not in self._shared.float_operators:
                copy = self._constant_for(editor.tensors[i], use)
                # A bias's scale depends on the layer's input, so no two layers share a bias.
                key = use if copy.dtype == "int32" else copy
                if key not in copies:
                    copies[key] = editor.add(copy)
                editor.redirect(use, copies[key])

    def _constant_for(self, tensor: Tensor, use: Use) -> Tensor:
        op = self._editor.graph.ops[use.operator]
        layer = LAYERS.get(op.type)
        if layer and use.position == layer.weights:
            scales = scale_per_channel(tensor, layer.channel_axis, WEIGHT_SCALE)
            return retyped(tensor, "int8", scales)
        if layer and use.position == layer.bias:
            inputs = (self._scale_of.get(Use(use.operator, p)) for p in range(layer.bias))
            data, *others = [each.scale for each in inputs if each] or [ACTIVATION_SCALE]
            if others:  # the weights are computed, and have a single scale
                return retyped(tensor, "int32", one_scale(data * others[0]))
            return retyped(tensor, "int32", scale_per_channel(tensor, 0, data * WEIGHT_SCALE))
        is_shared = op.type in SAME_SCALE
        return retyped(tensor, "int8", self._output_scale(use.operator) if is_shared else _ORDINARY)
