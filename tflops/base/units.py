"""Quantities and shapes, read as people type them and written as people read them."""

import re
from collections.abc import Iterable, Sequence
from operator import index
from typing import TYPE_CHECKING, SupportsIndex, cast

from tflops.base import bounds
from tflops.base.errors import TflopsError

if TYPE_CHECKING:
    from fractions import Fraction

_PREFIXES = ("", "k", "M", "G", "T", "P")
_POWERS = {prefix.lower(): power for power, prefix in enumerate(_PREFIXES)}
_SPELLINGS = {
    "FLOPs": ("flop", "flops"),
    "MACs": ("mac", "macs", "macc", "maccs", "madds"),
    "parameters": ("param", "params", "parameter", "parameters"),
    "visits": ("visit", "visits"),
    "bytes": ("b", "byte", "bytes"),
}
_RATES = {"": 1, "fps": 1, "hz": 1, "/s": 1, "khz": 1000}
_PERIODS = {"s": 1, "ms": 10**3, **dict.fromkeys(("us", "µs", "μs"), 10**6)}
_LARGEST_QUANTITY = 10**40
_QUANTITY = r"([0-9.][0-9.,_]{0,60})(e[+-]?[0-9]{1,2})?\s*([a-z\s]*|%)"
_NUMBER = r"([1-9][0-9]{0,2}(,[0-9]{3})+|[0-9]+(_[0-9]+)*)(\.[0-9]*)?|\.[0-9]+"


def parse_quantity(given: str | float, unit: str) -> int:
    """Read `602M`, `6e8`, `300,775,552` or `256KiB` as an exact count of `unit`."""
    if type(given) is int and 0 <= given <= _LARGEST_QUANTITY:
        return given
    number, suffix = _split(given)
    if suffix and "," in str(given) and re.match(r"\s*\d+,\d{3}\s*[kmgtp]", str(given), re.I):
        raise _ambiguous(given)  # 1,500G is 1.5 G in half of the world
    amount = number * _multiplier(given, suffix, unit)
    if amount.denominator != 1 and not suffix:
        raise TflopsError(f"{given!r} is not a whole number of {unit}; is a prefix missing?")
    bounds.enforce("quantities", int(amount), _LARGEST_QUANTITY)
    return int(amount)


def as_integer(given: object) -> int | None:
    """Return a whole number, or None. It may be as other tools write one: 2.0, 3e8 or "2"."""
    if isinstance(given, float):
        return int(given) if given.is_integer() and abs(given) < 2**53 else None
    if isinstance(given, str):
        return int(given) if re.fullmatch(r"\s*-?[0-9]{1,100}\s*", given) else None
    is_scalar = isinstance(given, SupportsIndex) and not isinstance(given, bool | Iterable)
    return index(cast("SupportsIndex", given)) if is_scalar else None


def parse_rate(given: str | float) -> int | float:
    """Return inferences per second, from `30`, `30fps`, `100Hz`, or a period such as `10ms`."""
    found = re.fullmatch(r"(.*?)\s*(fps|k?hz|/s|[muµμ]?s)?", str(given).strip().lower()[:99], re.S)
    assert found
    digits, unit = found.groups("")
    number, rest = _split(digits) if digits[:1] in tuple("0123456789.") else (0, "")
    if "," in digits:
        raise _ambiguous(given)
    rate = number and (_PERIODS[unit] / number if unit in _PERIODS else number * _RATES[unit])
    if rest or not 10**-6 <= rate <= 10**9:
        raise TflopsError(f"{given!r} is not a rate; write it like 30, 30fps, 100Hz or 10ms")
    return int(rate) if rate == int(rate) else float(rate)


def exact_rate(rate: float) -> "Fraction":
    """Return a rate as a fraction. One in 30 ms is 100/3, which a float cannot hold exactly."""
    from fractions import Fraction

    return Fraction(rate).limit_denominator(10**7)


def parse_percent(given: str) -> "Fraction":
    number, suffix = _split(given)
    if suffix != "%":
        raise TflopsError(f"{given!r} is not a percentage, such as 5%")
    if "," in given:
        raise _ambiguous(given)
    return number / 100


def _split(given: str | float) -> tuple["Fraction", str]:
    from fractions import Fraction

    found = re.fullmatch(_QUANTITY, str(given).strip().lower())
    if not found:
        raise TflopsError(f"{given!r} is not a quantity; write it like 600M, 6e8 or 256KiB")
    digits, exponent, suffix = found.groups("")
    if not re.fullmatch(_NUMBER, digits):
        raise _ambiguous(given)
    return Fraction(re.sub("[,_]", "", digits) + exponent), "".join(suffix.split())


def _ambiguous(given: str | float) -> TflopsError:
    return TflopsError(
        f"{given!r} is ambiguous; use a point for decimals (1.5G), or write every digit (1,500,000)"
    )


def _multiplier(given: str | float, suffix: str, unit: str) -> int:
    for name in (unit, *_SPELLINGS):
        for spelling in ("", *_SPELLINGS[name]):
            if not suffix.endswith(spelling):
                continue
            prefix = suffix.removesuffix(spelling)
            binary = name == "bytes" and len(prefix) == 2 and prefix[1] == "i"
            if (power := _POWERS.get(prefix[0] if binary else prefix)) is None:
                continue
            if name != unit:
                raise TflopsError(f"{given!r} is in {name}, but this limit is in {unit}")
            return int((1024 if binary else 1000) ** power)
    raise TflopsError(f"{given!r} has an unknown unit; use k, M, G or T, as in 600M")


def parse_shape(given: str) -> tuple[int, ...]:
    """Read `1x320x320x3`, `1,320,320,3`, `[1, 320, 320, 3]` or `(1,320,320,3)`."""
    text = given.strip()
    if text[:1] + text[-1:] in ("[]", "()"):
        text = text[1:-1].strip().removesuffix(",")
        if not text:
            return ()
    parts = [part.strip() for part in re.split("[xX×,]", text)]
    if not all(re.fullmatch("[0-9]{1,20}", part) for part in parts):
        raise TflopsError(f"{given!r} is not a shape; give every size, as in 1x320x320x3")
    return tuple(map(int, parts))


def format_shape(shape: Sequence[int] | None) -> str:
    if shape is None:
        return "?"
    return "x".join([str(size) if size >= 0 else "?" for size in shape]) or "scalar"


def rounded_up(size: int, alignment: int = 16) -> int:
    return -(-size // alignment) * alignment


def scale_of(amount: int) -> tuple[int, str]:
    """Return the largest SI divisor that leaves `amount` at 1 or more, and its prefix."""
    power = min((len(str(abs(amount))) - 1) // 3, len(_PREFIXES) - 1)
    return 1000**power, _PREFIXES[power]


def format_count(amount: int, unit: str = "") -> str:
    """Write a count with four significant digits: `601.6 MFLOPs`, `3.489 M`, `896`."""
    rounded = round(amount, 4 - len(str(abs(amount))))  # 999,999 is 1.000 M
    divisor, prefix = scale_of(rounded)
    decimals = 0 if divisor == 1 else max(0, 4 - len(str(abs(rounded) // divisor)))
    return f"{amount / divisor:.{decimals}f} {prefix}{unit}".rstrip()


def format_millions(amount: int) -> str:
    """Write a count in millions, with at least four significant digits: `7715.9`, `0.04819`."""
    return f"{amount / 1e6:.{min(6, max(1, 10 - len(str(abs(amount))))) if amount else 0}f}"


def format_share(part: float | None, whole: float | None, *, signed: bool = False) -> str:
    if part is None or not whole:
        return ""
    return f"{part / whole:{'+' if signed else ''}.1%}"


def format_time(time: float, unit: str) -> str:
    """Write a time that is given in `us` or `ticks`."""
    if unit != "us":
        return f"{time:,.0f} {unit}"
    return f"{time:.1f} us" if time < 1000 else f"{time / 1000:,.2f} ms"


def format_bytes(amount: int | None) -> str:
    return "unknown" if amount is None else format_count(amount, "B")


def format_binary_bytes(amount: int) -> str:
    """Write a size in powers of 1024, with four significant digits: `1.250 MiB`."""
    power = min(max(0, abs(amount).bit_length() - 1) // 10, len(_PREFIXES) - 1)
    if not power:
        return f"{amount} B"
    return f"{amount / 1024**power:#.4g}".rstrip(".") + f" {_PREFIXES[power].upper()}iB"
