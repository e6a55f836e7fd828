"""How the library's results show themselves, to `print` and in a notebook."""

from typing import cast

from tflops.budget.results import CheckResult
from tflops.budget.savings.results import SavingsResult
from tflops.budget.sweep import SweepResult
from tflops.compare.many_models import FolderDiff
from tflops.compare.two_models import Diff
from tflops.render import check, diff, report, savings, sweep
from tflops.render.layout import Part, Style, for_terminal
from tflops.render.page.frame import as_html
from tflops.results.records import Displayed
from tflops.results.report import Report

_MOST_ROWS = 200  # in a notebook, whose file keeps all that is shown


def _parts(result: Displayed, top: int | None) -> list[Part]:
    if isinstance(result, Report):
        if result.language_model:
            return report.parts(result, report.by_module(result, report.ReportView()), Style())
        is_long = top is not None and len(result.ops) > top
        return report.parts(result, report.ReportView(top=top if is_long else None), Style())
    if isinstance(result, Diff | FolderDiff):
        return list(diff.parts(result, top, Style()))
    if isinstance(result, SavingsResult):
        return list(savings.parts(result, Style()))
    if isinstance(result, SweepResult):
        return list(sweep.parts(result, Style()))
    return list(check.parts(cast("CheckResult", result), Style()))


def as_text(result: Displayed) -> str:
    return for_terminal(_parts(result, None), Style()).removesuffix("\n")


def as_fragment(result: Displayed) -> str:
    """Write HTML for a notebook. The classes keep MathJax from reading a $ as a formula."""
    content = "".join(map(as_html, _parts(result, _MOST_ROWS)))
    content = content.replace('class="text"', 'style="text-align:left;white-space:pre"')
    return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'
