"""Operators whose work cannot be seen. A rule's formula is the reason."""

from tflops.base.cost import Kind, Status
from tflops.ops.rule import Rule


def hidden(reason: str, kind: Kind = Kind.OPAQUE) -> Rule:
    return Rule(kind, f"unknown: {reason}", status=Status.UNKNOWN, pure=False)


def compiled(target: str) -> Rule:
    # Its inputs hold a program, packed weights and scratch space, and none of them are parameters.
    return hidden(f"compiled for {target}", Kind.COMPILED)._replace(data=())


RULES = {
    "edgetpu-custom-op": compiled("the Edge TPU"),
    "ethos-u": compiled("Ethos-U"),
    "DISPATCH_OP": compiled("an NPU"),
    "DELEGATE": compiled("a delegate"),
    "CUSTOM": hidden("a custom operator that tflops does not know"),
    "STABLEHLO_CUSTOM_CALL": hidden("a call to code outside the model"),
    "CALL": hidden("an operator that no runtime implements"),
    "PLACEHOLDER_FOR_GREATER_OP_CODES": hidden("an operator whose code is missing from the file"),
}
BY_PREFIX = {
    "BUILTIN_": hidden("a builtin operator newer than this tflops"),
    "Flex": hidden("a TensorFlow operator that tflops does not know"),
    "XC_": compiled("xcore"),
}
