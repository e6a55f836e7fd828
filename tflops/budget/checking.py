"""Check models against budgets, from keywords, from a budget file, or from both."""

import os
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Unpack

from tflops.budget.config import find_config, read_config, shadowed_by
from tflops.budget.coverage import Applied, Coverage, Job
from tflops.budget.judge import Judge, bundle_check
from tflops.budget.results import CheckResult, ModelCheck, Verdict
from tflops.budget.saving import save_counts
from tflops.budget.terms import Terms, terms_from
from tflops.compare.baselines import Archive, Lone, Surroundings, open_baseline
from tflops.compare.models import Former, ModelChange, former_of, removal
from tflops.compare.partners import Partners, Scope, scope_of
from tflops.compare.placement import Tree
from tflops.compare.sides import Uncounted
from tflops.errors import NoContext, TflopsError, about
from tflops.results.figures import Limits, Quantity
from tflops.results.report import Note, Report
from tflops.settings import Counting, given_only
from tflops.sources.files import STDIN
from tflops.sources.members import Bundle, Member, Source
from tflops.sources.paths import patterns_from


class Keywords(Limits, Counting, total=False):
    baseline: Source | Report | None
    max_increase: Quantity | Sequence[str] | Mapping[str, Quantity] | None
    allow_incomplete: bool | None
    allow_new: bool | None
    tracked: bool | None


def check(
    *models: Source | Iterable[str | os.PathLike[str]],
    config: str | os.PathLike[str] | None = None,
    save_baseline: str | os.PathLike[str] | None = None,
    **keywords: Unpack[Keywords],
) -> CheckResult:
    """Check every signature of every model in these files, folders, globs or bytes.

    With no models, check those that the budget file names. The keywords are the command line's
    flags, and override the file. A model that cannot be read is a result, not an exception.
    """
    flags = given_only(keywords)
    terms_from(flags)
    path = find_config() if config is None else patterns_from(config)[0]
    budgets = read_config(path) if path else []
    if not models and not budgets:
        raise TflopsError("name a model to check, or write its budget in tflops.toml")
    coverage = Coverage(budgets, path, flags, judges=save_baseline is None)
    if save_baseline is None:
        result = _Checker(coverage, path).result(coverage.jobs(models))
    else:
        result = save_counts(coverage.jobs(models), patterns_from(save_baseline)[0], path)
    notes = coverage.notes
    if not result.models:
        why = " ".join(note.message for note in notes) or "every one is excluded"
        raise TflopsError(f"no model is left to check: {why}")
    if path and config is None and (shadowed := shadowed_by(path)):
        message = f"The budgets in {shadowed} do not apply, because {path} exists."
        notes.append(Note("shadowed-budgets", message))
    used = path if coverage.used_config else None
    return replace(result, config=used, notes=(*notes, *result.notes))


class _Checker:
    def __init__(self, coverage: Coverage, config: str | None) -> None:
        self._around = Surroundings(Tree(on_disk=True), config, coverage.covers)
        self._partners: dict[Hashable, Partners | TflopsError] = {}
        self._scopes: dict[str, Scope] = {}
        self._compared: dict[tuple[Partners, str, int], Applied] = {}
        self._bundles: set[tuple[Bundle, int]] = set()

    def result(self, jobs: Iterable[Job]) -> CheckResult:
        found = tuple(each for job in jobs for each in self._checks(job))
        removed = tuple(self._removed({each.model for each in found}))
        notes = tuple(
            Note("vanished-model", f"{each.model} is in the baseline, but is gone now.")
            for each in removed
        )
        return CheckResult(found, None, notes, removed)

    def _checks(self, job: Job) -> Iterator[ModelCheck]:
        member = job.member
        try:
            if isinstance(job.budgets, TflopsError):
                raise job.budgets
            model = None
            for applied in job.budgets:
                model = model or Uncounted(
                    member.name, member.read(zeros=applied.terms.settings.zeros)
                )
                with about("baseline"):
                    former = self._former(job, model, applied)
                limit = applied.terms.limits.get("max_size")
                if (
                    member.bundle
                    and limit is not None
                    and (member.bundle, limit) not in self._bundles
                ):
                    self._bundles.add((member.bundle, limit))
                    yield bundle_check(member.bundle, limit)
                yield from _judged(member, model, applied.terms, former)
        except TflopsError as error:
            yield ModelCheck(
                member.name, Verdict.ERROR, str(error).removeprefix(f"{member.name}: ")
            )

    def _former(self, job: Job, model: Uncounted, applied: Applied) -> Former | None:
        if applied.terms.baseline is None:
            return None
        partners = self._partners_in(applied.terms.baseline)
        pattern = job.source if isinstance(job.source, str) else STDIN
        if pattern == STDIN and not isinstance(partners.baseline, Lone | Archive):
            raise TflopsError("it pairs models by their paths, and this one has none")
        if pattern not in self._scopes:
            self._scopes[pattern] = scope_of(pattern, self._around.today)
        self._compared[partners, pattern, id(applied)] = applied
        return former_of(job.member, model, partners, self._scopes[pattern], applied.terms.settings)

    def _partners_in(self, baseline: Source | Report) -> Partners:
        """Open a baseline only once, because it may be large or come from a pipe."""
        key = os.fspath(baseline) if isinstance(baseline, str | os.PathLike) else id(baseline)
        if key not in self._partners:
            try:
                opened = open_baseline(baseline, self._around)
                self._partners[key] = Partners(opened, self._around.today)
            except TflopsError as error:
                self._partners[key] = error
        if isinstance(partners := self._partners[key], TflopsError):
            raise partners
        return partners

    def _removed(self, checked: set[str]) -> Iterator[ModelChange]:
        for (partners, pattern, _), applied in self._compared.items():
            scope = self._scopes[pattern]
            covered = scope._replace(covers=partial(_is_covered, scope, applied))
            for name, model in partners.removed(covered, like=pattern):
                if name not in checked:
                    yield removal(name, model, applied.terms.settings)


def _is_covered(scope: Scope, applied: Applied, name: str) -> bool:
    return scope.covers(name) and not applied.excludes(name)


def _judged(
    member: Member, model: Uncounted, terms: Terms, former: Former | None
) -> list[ModelCheck]:
    """Check one model. `--context` applies to a bundle's language model, and not to its others."""
    if member.bundle and "tf_lite_" in member.name.lower() and not member.is_prefill_decode:
        with suppress(NoContext):
            return Judge(model, terms, former).checks()
        terms = terms._replace(settings=terms.settings._replace(context=None))
    return Judge(model, terms, former).checks()
