"""Upgrade a saved report or scan from schema 1, which 0.1.0 to 0.3.0 wrote, to schema 2.

No other code knows schema 1. It gave a number even for a figure that was not exact. Schema 2 gives
null there, and puts the lower bound under `at_least`. From 0.2.0 on, most figures had their
certainty beside them. For the others, it is inferred from the saved notes and rows.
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

_COUNTED_FIGURES = {"flops", "macs", "other_ops", "peak_activation_bytes", "moved_bytes"}
_WEIGHT_FIGURES = {"params", "weight_bytes"}
_NO_BOUND = "pinned-above"  # the count could be too high as well as too low


def upgraded_report(old: Record) -> Record:
    convention = typed(Convention, old.get("convention"), "convention")
    totals = typed(Record, old.get("totals"), "totals")
    micro = _object_at(old, "micro")
    rows = typed(list[Record], old.get("ops"), "ops")
    entries = typed(list[Record], old.get("signatures"), "signatures")
    notes = typed(list[Record], old.get("notes"), "notes")
    codes = {str(each.get("code")) for each in notes}
    main_causes = _causes_in(codes, rows)

    inexact = set() if totals.get("complete") is True else set(_COUNTED_FIGURES)
    if any(row.get("kind") in (Kind.COMPILED, Kind.OPAQUE) for row in rows):
        inexact |= _WEIGHT_FIGURES
    if Cause.OPEN_INPUT in main_causes:
        inexact.add("arena_bytes")
    figures = totals | {"arena_bytes": micro.get("arena_bytes")}
    readings = _readings_of(figures, _object_at(old, "certainty"), inexact, "totals.")
    if hides_weights := "hidden-weights" in codes:
        readings["params"] = Reading()
    file_readings = {name: readings[name] for name in ("file_bytes", "arena_bytes")}

    signatures = []
    for entry in entries:
        is_main = entry.get("name") == old.get("signature")
        causes = _causes_of(entry, main_causes if is_main else None, convention)
        work = _work_of(entry, causes, convention)
        if is_main:  # the signature that the report's rows and totals are for
            readings |= work
        fields = _as_fields(readings if is_main else file_readings | work)
        signatures.append(entry | fields | {"causes": sorted(causes)})

    all_are_complete = all(each.get("complete") is True for each in entries)
    whole = {
        name: Reading.of(
            count_in(old, f"model_{name}") or 0,
            is_exact=all_are_complete and readings[name].is_exact,
        )
        for name in _WEIGHT_FIGURES
    }
    new = _as_fields(readings)
    others = typed(list[Record], old.get("other_models", []))
    return old | {
        "totals": totals | new,
        "at_least": new["at_least"],
        "signatures": signatures,
        "ops": [_with_certainty(row, main_causes, convention) for row in rows],
        "hides_weights": hides_weights,
        "micro": micro | {"arena_bytes": new["arena_bytes"]},
        "other_models": list(map(upgraded_row, others)),
        **{f"model_{name}": each.value for name, each in whole.items()},
        "model_at_least": _as_fields(whole)["at_least"],
    }


def upgraded_row(old: Record) -> Record:
    """Return a scan's row in schema 2. Its old `precision` was the type of the weights."""
    inexact = set() if old.get("complete") is True else _COUNTED_FIGURES | _WEIGHT_FIGURES
    stated = _object_at(old, "certainty")
    if old.get("certainty") is not None:  # CSV names only the figures that are not exact
        inexact = set()
    stated.pop("arena_bytes", None)  # 0.2.0 did not rate it
    if "?" in str(old.get("inputs")):
        inexact = inexact | {"arena_bytes"}
    if old.get("complete") is True:  # then only an estimate was unknown, which is a bound now
        stated |= {name: "at_least" for name in _COUNTED_FIGURES if stated.get(name) == "unknown"}
    new = _as_fields(_readings_of(old, stated, inexact))
    new["at_least"] |= _object_at(old, "at_least")  # chosen columns state no schema
    return old | new | {"precision": None, "weight_type": old.get("precision")}


def _object_at(record: Record, key: str) -> Record:
    return dict(typed(Record, record.get(key) or {}, key))


def _readings_of(
    figures: Record, stated: Record, inexact: Collection[str], where: str = ""
) -> dict[str, Reading]:
    """Return each figure as a `Reading`.

    A figure has the certainty that `stated` gives it. Without one, it is a lower bound if it is in
    `inexact`, and otherwise exact.
    """
    readings = dict.fromkeys(FIGURES, Reading())
    for name in FIGURES:
        implied = Certainty.AT_LEAST if name in inexact else Certainty.EXACT
        certainty = typed(Certainty, str(stated.get(name, implied)).lower(), f"certainty.{name}")
        if (count := count_in(figures, name, where)) is not None and certainty != "unknown":
            readings[name] = Reading.of(count, is_exact=certainty is Certainty.EXACT)
    return readings


def _as_fields(readings: dict[str, Reading]) -> Record:
    """Return readings as schema 2 stores them: exact values or None, and `at_least`."""
    lower_bounds = {name: each.at_least for name, each in readings.items() if each.at_least}
    return {name: each.value for name, each in readings.items()} | {"at_least": lower_bounds}


def _causes_in(codes: set[str], rows: list[Record]) -> set[str]:
    """Return why a count is not exact, from the codes of its notes and from its rows.

    The note `estimated` was also given for work of unknown size. Only the rows tell the two apart.
    """
    causes = codes.intersection(Cause) - {Cause.ESTIMATED, Cause.PINNED_SIZE}
    for row in rows:
        if row.get("status") == Status.ESTIMATED:
            causes.add(Cause.UNSIZED_WORK if row.get("reason") == UNSIZED else Cause.ESTIMATED)
    return causes


def _causes_of(entry: Record, main_causes: set[str] | None, convention: Convention) -> set[str]:
    """Return why one signature's count is not exact. Only 0.3.0 saved these causes.

    In older files, the report's own signature has `main_causes`. Any other has no rows, so it gets
    every cause that its certainty allows.
    """
    if entry.get("causes") is not None:
        causes = set(typed(list[str], entry["causes"], "causes"))
    elif main_causes is not None:
        causes = set(main_causes)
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
    """Return a signature's readings of FLOPs, MACs and other operations."""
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
