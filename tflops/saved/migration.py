"""Schema 1 to schema 2. No other code knows what 0.1.0, 0.2.0 and 0.3.0 wrote.

Schema 1 gave a number for a figure that was not exact. Its certainty stood beside it from 0.2.0
on, for most figures; for the others it follows from what the file says of the count.
"""

from collections.abc import Collection

from tflops.base.cost import Convention, Cost, Kind, Status
from tflops.results.certainty import (
    INCOMPLETE,
    OPEN_ENDED,
    UNSIZED,
    Cause,
    Certainty,
    Reading,
    certainty_of_row,
    flops_in,
    work_in,
)
from tflops.results.figures import FIGURES
from tflops.saved.typed import Record, count_in, typed

_OF_THE_WALK = {"flops", "macs", "other_ops", "peak_activation_bytes", "moved_bytes"}
_OF_WEIGHTS = {"params", "weight_bytes"}
_NO_BOUND = "pinned-above"  # the count could be too high as well as too low


def upgraded_report(old: Record) -> Record:
    convention = typed(Convention, old.get("convention"), "convention")
    totals, micro = typed(Record, old.get("totals"), "totals"), _part(old, "micro")
    rows, entries = (typed(list[Record], old.get(key), key) for key in ("ops", "signatures"))
    notes = typed(list[Record], old.get("notes"), "notes")
    codes = {str(each.get("code")) for each in notes}
    own = _causes_in(codes, rows)

    unsure = set() if totals.get("complete") is True else set(_OF_THE_WALK)
    if any(row.get("kind") in (Kind.COMPILED, Kind.OPAQUE) for row in rows):
        unsure |= _OF_WEIGHTS
    if Cause.OPEN_INPUT in own:
        unsure.add("arena_bytes")
    figures = totals | {"arena_bytes": micro.get("arena_bytes")}
    readings = _rated(figures, _part(old, "certainty"), unsure, "totals.")
    if hides_weights := "hidden-weights" in codes:
        readings["params"] = Reading()
    of_the_file = {name: readings[name] for name in ("file_bytes", "arena_bytes")}

    signatures = []
    for entry in entries:
        is_own = entry.get("name") == old.get("signature")
        causes = _causes_of(entry, own if is_own else None, convention)
        work = _work_of(entry, causes, convention)
        readings |= work if is_own else {}
        its = _spread(readings if is_own else of_the_file | work)
        signatures.append(entry | its | {"causes": sorted(causes)})

    is_whole = all(each.get("complete") is True for each in entries)
    whole = {
        name: Reading.of(
            count_in(old, f"model_{name}") or 0, is_exact=is_whole and readings[name].is_exact
        )
        for name in _OF_WEIGHTS
    }
    new, others = _spread(readings), typed(list[Record], old.get("other_models", []))
    return old | {
        "totals": totals | new,
        "at_least": new["at_least"],
        "signatures": signatures,
        "ops": [_with_certainty(row, own, convention) for row in rows],
        "hides_weights": hides_weights,
        "micro": micro | {"arena_bytes": new["arena_bytes"]},
        "other_models": list(map(upgraded_row, others)),
        **{f"model_{name}": each.value for name, each in whole.items()},
        "model_at_least": _spread(whole)["at_least"],
    }


def upgraded_row(old: Record) -> Record:
    """A row of a scan. Its `precision` was the type of the weights."""
    unsure = set() if old.get("complete") is True else _OF_THE_WALK | _OF_WEIGHTS
    stated = _part(old, "certainty")
    if old.get("certainty") is not None:  # CSV names only the figures that are not exact
        unsure = set()
    stated.pop("arena_bytes", None)  # 0.2.0 did not rate it
    if "?" in str(old.get("inputs")):
        unsure = unsure | {"arena_bytes"}
    if old.get("complete") is True:  # then only an estimate was unknown, which is a bound now
        stated |= {name: "at_least" for name in _OF_THE_WALK if stated.get(name) == "unknown"}
    new = _spread(_rated(old, stated, unsure))
    new["at_least"] |= _part(old, "at_least")  # chosen columns state no schema
    return old | new | {"precision": None, "weight_type": old.get("precision")}


def _part(record: Record, key: str) -> Record:
    return dict(typed(Record, record.get(key) or {}, key))


def _rated(
    figures: Record, stated: Record, unsure: Collection[str], where: str = ""
) -> dict[str, Reading]:
    readings = dict.fromkeys(FIGURES, Reading())
    for name in FIGURES:
        implied = Certainty.AT_LEAST if name in unsure else Certainty.EXACT
        certainty = typed(Certainty, str(stated.get(name, implied)).lower(), f"certainty.{name}")
        if (count := count_in(figures, name, where)) is not None and certainty != "unknown":
            readings[name] = Reading.of(count, is_exact=certainty is Certainty.EXACT)
    return readings


def _spread(readings: dict[str, Reading]) -> Record:
    floors = {name: each.at_least for name, each in readings.items() if each.at_least}
    return {name: each.value for name, each in readings.items()} | {"at_least": floors}


def _causes_in(codes: set[str], rows: list[Record]) -> set[str]:
    """The note `estimated` was given for work of unknown size too, which the rows tell apart."""
    causes = codes.intersection(Cause) - {Cause.ESTIMATED, Cause.PINNED_SIZE}
    for row in rows:
        if row.get("status") == Status.ESTIMATED:
            causes.add(Cause.UNSIZED_WORK if row.get("reason") == UNSIZED else Cause.ESTIMATED)
    return causes


def _causes_of(entry: Record, own: set[str] | None, convention: Convention) -> set[str]:
    """Only 0.3.0 saved them. A signature with no rows has those that its certainty allows."""
    if entry.get("causes") is not None:
        causes = set(typed(list[str], entry["causes"], "causes"))
    elif own is not None:
        causes = set(own)
    else:
        is_exact = entry.get("certainty") == Certainty.EXACT
        causes = {
            cause
            for cause in (Cause.UNSIZED_WORK, Cause.ESTIMATED)
            if not is_exact or flops_in(work_in(Cost(), [cause]), convention).is_exact
        }
    if entry.get("complete") is not True and INCOMPLETE.isdisjoint(causes):
        causes.add(Cause.UNKNOWN_OPERATOR)
    return set(map(str, causes))


def _work_of(entry: Record, causes: set[str], convention: Convention) -> dict[str, Reading]:
    macs, bias, others, converter = (
        count_in(entry, key, "signatures.") or 0
        for key in ("macs", "bias_ops", "other_ops", "converter_ops")
    )
    cost = Cost() if _NO_BOUND in causes else Cost(macs, bias, others - bias, converter)
    work = work_in(cost, causes)
    return work | {"flops": flops_in(work, convention)}


def _with_certainty(row: Record, causes: set[str], convention: Convention) -> Record:
    if "certainty" in row:
        return row
    status = typed(Status, row.get("status"), "a row's status")
    is_known = not row.get("depth") or causes.isdisjoint(OPEN_ENDED)
    certainty = certainty_of_row(status, row.get("reason"), convention, runs_are_known=is_known)
    return row | {"certainty": certainty}
