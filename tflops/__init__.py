"""What a TensorFlow Lite / LiteRT model costs. The names listed here are the whole public API."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = [
    "CheckResult",
    "Diff",
    "Report",
    "ScanRow",
    "TflopsError",
    "analyze",
    "check",
    "diff",
    "load_report",
    "scan",
]

if TYPE_CHECKING:
    from tflops.analysis.reporting import analyze
    from tflops.budget.checking import check
    from tflops.budget.results import CheckResult
    from tflops.compare import Diff, diff
    from tflops.errors import TflopsError
    from tflops.report import Report
    from tflops.saved import load_report
    from tflops.zoo import ScanRow, scan
else:
    # Start-up is nearly all imports, so each name loads its module on first use.
    _HOMES = {
        "CheckResult": "budget.results",
        "Diff": "compare",
        "Report": "report",
        "ScanRow": "zoo",
        "TflopsError": "errors",
        "analyze": "analysis.reporting",
        "check": "budget.checking",
        "diff": "compare",
        "load_report": "saved",
        "scan": "zoo",
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'tflops' has no attribute {name!r}")
        return getattr(import_module(f"tflops.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
