"""What a model needs in order to load: a release that is new enough, and kernels from the app."""

from functools import cache, lru_cache
from pathlib import Path

from tflops.base.graph import Model
from tflops.base.text import some_of
from tflops.reading.operators import BUILTIN_NAMES
from tflops.results.report import LiteRT

Release = tuple[int, ...]
_FIRST_RELEASE = (1, 5, 0)
_CUSTOM_OPS_OF_THE_STOCK_RUNTIME = frozenset(
    {"NumericVerify", "Mfcc", "AudioSpectrogram", "TFLite_Detection_PostProcess"}
    | {"aeq.hadamard_rotation"}
)


def loading_needs_of(model: Model) -> LiteRT:
    """Return the oldest release that loads a model, and the kernels that an app must add.

    The runtime looks up every builtin operator code in the file, even one that no operator uses.
    It needs a custom kernel only for an operator that is there.
    """
    builtins = sorted({(name, version) for name, version in model.op_codes if _is_builtin(name)})
    releases = [_first_release_with(name, version) for name, version in builtins]
    missing = [
        f"{name} version {version}"
        for (name, version), release in zip(builtins, releases, strict=True)
        if not release
    ]
    reason = f"no release up to LiteRT 2.4 has {some_of(missing, 3)}" if missing else None
    if any(graph.damage for graph in model.subgraphs):
        reason = "one of its subgraphs is damaged"
    custom = model.op_types - _CUSTOM_OPS_OF_THE_STOCK_RUNTIME
    added_by_app = sorted(name for name in custom if not _is_builtin(name))
    oldest = max(releases, default=_FIRST_RELEASE)
    return LiteRT(
        min_version=None if reason else ".".join(map(str, oldest)),
        version_reason=reason,
        flex_ops=tuple(name for name in added_by_app if name.startswith("Flex")),
        custom_ops=tuple(name for name in added_by_app if not name.startswith("Flex")),
    )


def _is_builtin(name: str) -> bool:
    return name != "CUSTOM" and (name in BUILTIN_NAMES or name.startswith("BUILTIN_"))


@lru_cache(maxsize=1024)
def _first_release_with(name: str, version: int) -> Release:
    """Return the first release that has this version of an operator, or () if none has."""
    releases = _releases_by_operator().get(name, [])
    release = releases[version - 1] if 0 < version <= len(releases) else "-"
    if release == "-":
        return ()
    return (*map(int, release.split(".")), 0)[:3]


@cache
def _releases_by_operator() -> dict[str, list[str]]:
    lines = Path(__file__).with_name("releases.txt").read_text().splitlines()
    return {name: rest for name, *rest in map(str.split, lines) if not name.startswith("#")}
