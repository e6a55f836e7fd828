"""What a firmware engineer asks for, in a form that can be pasted."""

from tflops.render.layout import Code, Line, Paragraph, Part
from tflops.results.report import Micro
from tflops.targets import TARGETS, VERSIONS


def parts(micro: Micro) -> list[Part]:
    return [_findings(micro), _code(micro)]


def _findings(micro: Micro) -> Paragraph:
    lines = []
    if micro.npu:
        sram = (
            "" if micro.npu_sram_bytes is None else f", with {micro.npu_sram_bytes:,} bytes of SRAM"
        )
        lines.append(Line(f"Compiled for {micro.npu}{sram}"))
    if micro.reason:
        lines.append(
            Line(f"TFLite Micro arena on {micro.target} is unknown: {micro.reason}", "warning")
        )
    elif micro.target:
        shares = f"head {micro.head_bytes:,}, tail {micro.tail_bytes:,}"
        build = TARGETS[micro.target].value if micro.target in TARGETS else micro.target
        lines += [
            Line(
                f"TFLite Micro arena on {micro.target}: {micro.arena_bytes:,} bytes ({shares})",
                "strong",
            ),
            Line(f"This is for {build} ({VERSIONS})."),
            Line("Other versions and vendors' kernels need other amounts."),
        ]
    return tuple(lines)


def _code(micro: Micro) -> Code:
    lines = []
    if micro.arena_bytes:
        lines += [
            f"constexpr int kTensorArenaSize = {micro.arena_bytes};",
            "alignas(16) static uint8_t tensor_arena[kTensorArenaSize];",
        ]
    if micro.operators:
        lines.append(f"static tflite::MicroMutableOpResolver<{len(micro.operators)}> resolver;")
        lines += [f"resolver.{method}();" for method in micro.operators]
    return Code("cpp", tuple(lines))
