"""What a TensorFlow Lite / LiteRT model costs. The names listed here are the whole public API."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = [
    "Block",
    "Certainties",
    "Certainty",
    "Change",
    "CheckResult",
    "Convention",
    "CustomRule",
    "Diff",
    "EntryPoint",
    "GroupChange",
    "Hint",
    "Input",
    "Kind",
    "LimitCheck",
    "LiveTensor",
    "Memory",
    "ModelCheck",
    "Note",
    "OpChange",
    "Operator",
    "Report",
    "Row",
    "ScanRow",
    "Status",
    "TflopsError",
    "Totals",
    "Verdict",
    "analyze",
    "check",
    "diff",
    "load_report",
    "scan",
]

if TYPE_CHECKING:
    from tflops.analysis import analyze
    from tflops.budget.checking import check
    from tflops.budget.results import CheckResult, LimitCheck, ModelCheck, Verdict
    from tflops.compare import Change, Diff, GroupChange, OpChange, diff
    from tflops.cost import Certainty, Convention, Kind, Status
    from tflops.errors import TflopsError
    from tflops.ops.custom import CustomRule, Operator
    from tflops.report import (
        Block,
        Certainties,
        EntryPoint,
        Hint,
        Input,
        LiveTensor,
        Memory,
        Note,
        Report,
        Row,
        Totals,
    )
    from tflops.saved import load_report
    from tflops.zoo import ScanRow, scan
else:
    # Start-up is nearly all imports, so each name loads its module on first use.
    _NAMES_BY_MODULE = {
        "analysis": ("analyze",),
        "budget.checking": ("check",),
        "budget.results": ("CheckResult", "LimitCheck", "ModelCheck", "Verdict"),
        "compare": ("Change", "Diff", "GroupChange", "OpChange", "diff"),
        "cost": ("Certainty", "Convention", "Kind", "Status"),
        "errors": ("TflopsError",),
        "ops.custom": ("CustomRule", "Operator"),
        "report": (
            "Block",
            "Certainties",
            "EntryPoint",
            "Hint",
            "Input",
            "LiveTensor",
            "Memory",
            "Note",
            "Report",
            "Row",
            "Totals",
        ),
        "saved": ("load_report",),
        "zoo": ("ScanRow", "scan"),
    }

    def __getattr__(name: str) -> object:
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(import_module(f"tflops.{module}"), name)
        raise AttributeError(f"module 'tflops' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
