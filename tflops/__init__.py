"""What a TensorFlow Lite / LiteRT model costs. The names listed here are the whole public API."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.4.0"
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
    "FigureChange",
    "FolderDiff",
    "Group",
    "GroupChange",
    "GroupedRow",
    "Hint",
    "Input",
    "Kind",
    "LanguageModel",
    "LimitCheck",
    "LiteRT",
    "LiveTensor",
    "Memory",
    "Micro",
    "ModelChange",
    "ModelCheck",
    "Note",
    "OpChange",
    "Operator",
    "Profile",
    "Range",
    "Reading",
    "Report",
    "Row",
    "ScanRow",
    "Status",
    "SweepResult",
    "SweepRow",
    "TflopsError",
    "Totals",
    "TraitChange",
    "Unassigned",
    "Verdict",
    "analyze",
    "check",
    "diff",
    "load_report",
    "scan",
    "sweep",
]


if TYPE_CHECKING:
    from tflops.analyzing import analyze
    from tflops.base.cost import Convention, Kind, Status
    from tflops.base.errors import TflopsError
    from tflops.budget.checking import check
    from tflops.budget.results import CheckResult, LimitCheck, ModelCheck, Verdict
    from tflops.budget.sweep import SweepResult, SweepRow, sweep
    from tflops.compare import diff
    from tflops.compare.changes import Change, GroupChange, OpChange, TraitChange
    from tflops.compare.many_models import FolderDiff
    from tflops.compare.models import FigureChange, ModelChange
    from tflops.compare.two_models import Diff
    from tflops.ops.custom import CustomRule, Operator
    from tflops.results.certainty import Certainty, Reading
    from tflops.results.figures import Certainties, Totals
    from tflops.results.groups import Block, Group, GroupedRow
    from tflops.results.notes import Note
    from tflops.results.report import (
        EntryPoint,
        Hint,
        Input,
        LanguageModel,
        LiteRT,
        LiveTensor,
        Memory,
        Micro,
        Profile,
        Range,
        Report,
        Unassigned,
    )
    from tflops.results.row import Row
    from tflops.results.scan_row import ScanRow
    from tflops.saved.reports import load_report
    from tflops.zoo import scan
else:
    # Start-up is nearly all imports, so each name loads its module on first use.
    _NAMES_BY_MODULE = {
        "analyzing": "analyze",
        "budget.checking": "check",
        "budget.results": "CheckResult LimitCheck ModelCheck Verdict",
        "budget.sweep": "SweepResult SweepRow sweep",
        "compare": "diff",
        "compare.many_models": "FolderDiff",
        "compare.models": "FigureChange ModelChange",
        "compare.two_models": "Diff",
        "compare.changes": "Change GroupChange OpChange TraitChange",
        "base.cost": "Convention Kind Status",
        "base.errors": "TflopsError",
        "ops.custom": "CustomRule Operator",
        "results.certainty": "Certainty Reading",
        "results.notes": "Note",
        "results.figures": "Certainties Totals",
        "results.report": (
            "EntryPoint Hint Input LanguageModel LiteRT LiveTensor Memory Micro Profile Range "
            "Report Unassigned"
        ),
        "results.groups": "Block Group GroupedRow",
        "results.row": "Row",
        "results.scan_row": "ScanRow",
        "saved.reports": "load_report",
        "zoo": "scan",
    }

    def __getattr__(name: str) -> object:
        for module, names in _NAMES_BY_MODULE.items():
            if name in names.split():
                return getattr(import_module(f"tflops.{module}"), name)
        raise AttributeError(f"module 'tflops' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
