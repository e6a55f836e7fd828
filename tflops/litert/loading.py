"""What a model needs in order to load: a release that is new enough, and kernels from the app."""

from functools import cache, lru_cache
from pathlib import Path

from tflops.base.graph import Model
from tflops.base.text import some_of
from tflops.reading.operators import BUILTIN_NAMES
from tflops.results.report import LiteRT

_FIRST = (1, 5, 0)
# The custom operators that the stock runtime registers.
_STOCK = frozenset(
    {"NumericVerify", "Mfcc", "AudioSpectrogram", "TFLite_Detection_PostProcess"}
    | {"aeq.hadamard_rotation"}
)


def needs_of(model: Model) -> LiteRT:
    """An interpreter looks up the operators of every subgraph, whether they run or not."""
    used = {(op.type, op.version) for graph in model.subgraphs for op in graph.ops}
    releases = {each: _first_with(*each) for each in used if _is_builtin(each[0])}
    others = sorted({name for name, _ in used.difference(releases)} - _STOCK)
    lacking = [f"{name} version {n}" for name, n in sorted(releases) if not releases[name, n]]
    why = f"no release up to LiteRT 2.4 has {some_of(lacking, 3)}" if lacking else None
    if any(graph.damage for graph in model.subgraphs):
        why = "one of its subgraphs is damaged"
    return LiteRT(
        min_version=None if why else ".".join(map(str, max(releases.values(), default=_FIRST))),
        version_reason=why,
        flex_ops=tuple(name for name in others if name.startswith("Flex")),
        custom_ops=tuple(name for name in others if not name.startswith("Flex")),
    )


def _is_builtin(name: str) -> bool:
    return name != "CUSTOM" and (name in BUILTIN_NAMES or name.startswith("BUILTIN_"))


@lru_cache(maxsize=1024)
def _first_with(name: str, version: int) -> tuple[int, ...]:
    """The first release that has this version of an operator, or nothing."""
    releases = _table().get(name, [])
    release = releases[version - 1] if 0 < version <= len(releases) else "-"
    return () if release == "-" else (*map(int, release.split(".")), 0)[:3]


@cache
def _table() -> dict[str, list[str]]:
    lines = Path(__file__).with_name("releases.txt").read_text().splitlines()
    return {name: rest for name, *rest in map(str.split, lines) if not name.startswith("#")}
