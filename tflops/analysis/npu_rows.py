"""The layers of a compiled operator, as rows under it."""

from tflops.cost import Convention, Status
from tflops.graph import Program
from tflops.ops.ethos_u import cost_of, kind_of
from tflops.results.records import ReadOnly
from tflops.results.row import Row


def with_npu_layers(
    operator: Row, program: Program, convention: Convention, *, counts_zeros: bool
) -> list[Row]:
    """Like any caller, the operator leaves the cost to the rows below it.

    Vela cuts a layer into stripes, and equal commands share one row with their number of runs.
    """
    caller = operator._replace(
        status=Status.FREE,
        flops=0,
        macs=0,
        other_ops=0,
        bias_ops=0,
        converter_ops=0,
        nonzero_macs=0 if counts_zeros else None,
    )
    rows = [caller]
    for index, (layer, count) in enumerate(program.layers):
        cost, dtype = cost_of(layer).times(count * operator.runs), f"int{layer.bits}"
        rows.append(
            caller._replace(
                index=index,
                type=f"NPU_{layer.name}",
                kind=kind_of(layer),
                status=Status.COUNTED if any(cost) else Status.FREE,
                reason=None,
                flops=convention.flops(cost),
                macs=cost.macs,
                other_ops=cost.other_ops,
                bias_ops=cost.bias,
                converter_ops=cost.converter,
                inputs=(),
                outputs=(layer.output,),
                precision=dtype,
                options=ReadOnly(zip(("filter_height", "filter_width"), layer.window, strict=True)),
                runs=count * operator.runs,
                depth=operator.depth + 1,
                params=0,
                nonzero_macs=None if cost.macs or not counts_zeros else 0,
            )
        )
    return rows
