"""How one model of many has changed, as a row of a diff or of a check."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tflops.compare.old_models import Old
from tflops.compare.pairing import counted_like
from tflops.compare.partners import Partners, Scope
from tflops.compare.sides import Saved, Side, side_of
from tflops.errors import TflopsError
from tflops.graph import DEFAULT_SIGNATURE
from tflops.results.certainty import Certainty
from tflops.results.figures import Reading, figures_on, requested_of
from tflops.results.summary import Counted
from tflops.settings import Settings
from tflops.sources.members import Member

_NOTHING = Reading(None, Certainty.UNKNOWN)


@dataclass(frozen=True, slots=True)
class FigureChange:
    """A figure that moved. An added model has no `old`, and a removed one no `new`."""

    figure: str
    old: int | None
    new: int | None
    change: int | None  # None unless both are exact
    old_certainty: Certainty
    new_certainty: Certainty


@dataclass(frozen=True, slots=True)
class ModelChange:
    """What became of one signature of one model."""

    model: str
    signature: str | None
    change: Literal["added", "removed", "renamed", "changed", "unchanged"]
    figures: tuple[FigureChange, ...] = ()
    old_model: str | None = None  # the name that it had, if it was renamed
    error: str | None = None  # why it could not be counted

    @property
    def title(self) -> str:
        return titled(self.model, self.signature)


def titled(model: str, signature: str | None) -> str:
    return model if signature in (None, DEFAULT_SIGNATURE) else f"{model} ({signature})"


class Former(NamedTuple):
    """A model's old self."""

    side: Side
    moved_from: str | None
    differs: bool  # in its bytes, as far as that is known


def former_of(
    model: Old, new: Side, partners: Partners, scope: Scope, settings: Settings
) -> Former | None:
    """A model whose bytes are unchanged is its own old self, and so is counted once."""
    partner = partners.of(model, new.name, scope, lambda old: _has_same_figures(old, new, settings))
    if partner is None:
        return None
    old, is_same = partner.old, None
    if isinstance(old, Member) and isinstance(model, Member):
        is_same = _has_same_bytes(old, model)
    return Former(new if is_same else side_of(old, settings), partner.moved_from, is_same is False)


def _has_same_bytes(old: Member, new: Member) -> bool | None:
    if isinstance(old.content, TflopsError) or old.content.size != new.data.size:
        return False
    digests = old.digest(), new.digest()
    return None if None in digests else digests[0] == digests[1]


def _has_same_figures(model: Old, new: Side, settings: Settings) -> bool:
    with suppress(TflopsError):
        old = side_of(model, settings)
        return set(old.signatures) <= set(new.signatures) and not any(
            moved_figures(
                before := old.counted(name, settings), counted_like(new, name, settings, before)
            )
            for name in old.signatures
        )
    return False


def moved_figures(old: Counted | None, new: Counted | None) -> tuple[FigureChange, ...]:
    targets = {side.micro.target for side in (old, new) if side}
    found = []
    target = targets.pop() if len(targets) == 1 else None
    for figure in figures_on(target, requested=requested_of([old, new])):
        a, b = (side.figure(figure.name) if side else _NOTHING for side in (old, new))
        if a.value != b.value and not (old and new and None in (a.value, b.value)):
            change = None if a.exact is None or b.exact is None else b.exact - a.exact
            found.append(
                FigureChange(figure.name, a.value, b.value, change, a.certainty, b.certainty)
            )
    return tuple(found)


def change_of(old: Counted | None, new: Counted, former: Former | None) -> ModelChange:
    figures = moved_figures(old, new)
    if not (old and former):
        return ModelChange(new.model, new.signature, "added", figures)
    if former.moved_from:
        return ModelChange(new.model, new.signature, "renamed", figures, former.moved_from)
    has_changed = figures or former.differs or old.totals.complete != new.totals.complete
    return ModelChange(new.model, new.signature, "changed" if has_changed else "unchanged", figures)


def removal(name: str, model: Old, settings: Settings) -> ModelChange:
    """With the figures of its default signature, if that can be counted."""
    with suppress(TflopsError):
        side = side_of(model, settings)
        signature = side.signatures[0] if isinstance(side, Saved) else side.chosen(settings)[0]
        return ModelChange(
            name, None, "removed", moved_figures(side.counted(signature, settings), None)
        )
    return ModelChange(name, None, "removed")
