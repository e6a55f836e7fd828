"""Approve models as they are now: set their limits, and record their digests in `accept`."""

from collections.abc import Iterator, Sequence

from tflops.base.errors import TflopsError, about, faults_as_errors
from tflops.budget.coverage import Coverage, ScopedBudget
from tflops.budget.drafts import limit_text, rounded_limit
from tflops.budget.keywords import ACCEPT_DIGITS
from tflops.budget.limits import TOTAL_SIZE
from tflops.budget.sizes import total_size
from tflops.budget.upkeep.document import BudgetDocument, Section
from tflops.budget.upkeep.limits import set_limits, split_off, take_out_total
from tflops.results.figures import Unit
from tflops.sources.keys import absolute_key
from tflops.sources.members import Member


def approve(document: BudgetDocument, models: Sequence[Member]) -> Iterator[str]:
    """Edit the document so that these models pass, and yield a line on each."""
    approver = _Approver(document)
    for member in models:
        with about(member.name), faults_as_errors():
            changes = list(approver.approve(member))
        yield f"{member.name} is approved{': ' if changes else ''}{'; '.join(changes)}."


class _Approver:
    def __init__(self, document: BudgetDocument) -> None:
        self._document = document
        self._coverage = Coverage([], document.entries, document.path, {})
        self._section_of = dict(zip(self._coverage.budgets, document.sections, strict=True))
        self._digests = _Digests(self._coverage)
        self._totals: dict[Section, Section] = {}  # where a budget's `max-total-size` has gone

    def approve(self, member: Member) -> Iterator[str]:
        """Approve one model under each budget that covers it. Yield each change in words."""
        document, digests = self._document, self._digests
        if not (budgets := self._coverage.budgets_for(member.name)):
            raise TflopsError(f"{document.path} excludes it; remove it from `exclude` first")
        digest = member.data.digest().hex()[:ACCEPT_DIGITS]
        for scoped in budgets:
            section = self._section_of[scoped]
            yield from _raise_total(document, section, scoped, self._coverage)
            is_own = list(map(absolute_key, scoped.patterns)) == [absolute_key(member.name)]
            if scoped.budget.has_model_limits and not is_own:
                digests.remove_stale(document, section)
                if total := self._totals.get(section) or take_out_total(document, section):
                    self._totals[section] = total
                    digests.record(document, total, digest, is_own=False)
                section = split_off(document, section, member.name)
                is_own = True
                yield "it gets a budget of its own"
            yield from set_limits(document, section, member, scoped.budget)
            digests.record(document, section, digest, is_own=is_own)


def _raise_total(
    document: BudgetDocument, section: Section, scoped: ScopedBudget, coverage: Coverage
) -> Iterator[str]:
    """Raise `max-total-size` if it is too low. It gets no headroom, which others could use up."""
    before = document.value(section, TOTAL_SIZE)
    if before is None or scoped.budget.total_size is None:
        return
    today = total_size(coverage.members_of(scoped)).counted
    after = limit_text(rounded_limit(today), Unit.BYTES)
    if today > scoped.budget.total_size and after != before:
        document.set(section, TOTAL_SIZE, after, today=Unit.BYTES.spell(today))
        yield f"max-total-size {before} -> {after}"


class _Digests:
    """Keeps each `accept` to the digests of models that exist."""

    def __init__(self, coverage: Coverage) -> None:
        self._coverage = coverage
        self._current: list[str] | None = None

    def record(
        self, document: BudgetDocument, section: Section, digest: str, *, is_own: bool
    ) -> None:
        self.remove_stale(document, Section(document.shared))
        others = [] if is_own else self._still_in_use(section.table.get("accept", []))
        wanted = list(dict.fromkeys([*others, digest]))
        if section.table.get("accept") != wanted:
            document.set(section, "accept", wanted)

    def remove_stale(self, document: BudgetDocument, section: Section) -> None:
        if "accept" not in section.table:
            return
        kept = self._still_in_use(section.table["accept"])
        if not kept:
            del section.table["accept"]
        elif isinstance(section.table["accept"], list) and kept != section.table["accept"]:
            document.set(section, "accept", kept)

    def _still_in_use(self, given: str | list[str]) -> list[str]:
        prefixes = [str(each) for each in ([given] if isinstance(given, str) else given)]
        if prefixes and self._current is None:
            budgets = self._coverage.budgets
            members = (member for each in budgets for member in self._coverage.members_of(each))
            self._current = list(map(_digest_if_known, members))
        current = self._current or []
        if "" in current:  # a prefix may be that of the model which cannot be read here
            return prefixes
        return [e for e in prefixes if any(d.startswith(e.strip().lower()) for d in current)]


def _digest_if_known(member: Member) -> str:
    return "" if isinstance(member.content, TflopsError) else member.sha256() or ""
