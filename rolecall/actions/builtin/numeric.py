"""The numbers of `calculate`: exact fractions where possible, and never large enough to be slow."""

from __future__ import annotations

import decimal
import math
import operator
import statistics
import sys
from collections.abc import Callable
from fractions import Fraction

from rolecall.errors import ToolError

Number = Fraction | float

MAX_DIGITS = 4000  # Python and its JSON readers refuse to convert integers of more than 4300.
_LIMIT = 10**MAX_DIGITS
_MAX_BITS = _LIMIT.bit_length()


def read(text: str) -> Number:
    if text.startswith(("0x", "0b")):
        return _bounded(Fraction(int(text, 0)))
    digits, _, exponent = text.partition("e")
    if len(text) > MAX_DIGITS or abs(int(exponent or 0)) > MAX_DIGITS:
        raise OverflowError
    return _bounded(Fraction(decimal.Decimal(digits)) * Fraction(10) ** int(exponent or 0))


def apply(name: str, function: Callable[..., Number], *values: Number) -> Number:
    try:
        result = function(*values)
    except TypeError:
        raise ToolError(f"{name} does not take {len(values)} argument{'s' * (len(values) > 1)}.") from None
    except (ValueError, decimal.InvalidOperation):
        shown = ", ".join(str(plain(value))[:40] for value in values)
        raise ToolError(f"{name} is not defined for {shown}.") from None
    return _bounded(result if isinstance(result, float) else Fraction(result))


def plain(value: Number) -> int | float:
    """An int if it is known to be whole, else a float."""
    if isinstance(value, Fraction):
        return value.numerator if value.denominator == 1 else _float(value)
    denoised = _denoised(value)
    return denoised.numerator if denoised.denominator == 1 and abs(denoised) < 10**15 else float(denoised)


def _denoised(value: Number) -> Fraction:
    """A float's last two digits are noise: sqrt(2) ^ 2 is 2."""
    return Fraction(f"{value:.15g}") if isinstance(value, float) else value


def _float(value: Number | decimal.Decimal) -> float:
    result = float(value)
    if not math.isfinite(result) or (value and abs(result) < sys.float_info.min):
        raise OverflowError
    return result


def _bounded(value: Number) -> Number:
    if isinstance(value, Fraction) and max(abs(value.numerator), value.denominator) < _LIMIT:
        return value
    return _float(value)


def _whole(value: Number) -> int:
    exact = _denoised(value)
    if exact.denominator != 1:
        raise ValueError
    return exact.numerator


def _product(a: Number, b: Number) -> Number:
    """Floats alone would silently give 0 for what is too small."""
    exact = Fraction(a) * Fraction(b)
    return _float(exact) if float in (type(a), type(b)) else exact


def _power(base: Number, exponent: Number) -> Number:
    x, y = Fraction(base), Fraction(exponent)
    if x == 0:
        return x ** ((y > 0) - (y < 0))
    if x < 0 and y.denominator % 2 == 0:
        raise ValueError
    sign = -1 if x < 0 and y.numerator % 2 else 1
    x = abs(x)
    if isinstance(base, Fraction) and (root := _exact_root(x, y.denominator)):
        if root == 1:
            return Fraction(sign)
        if (max(root.numerator, root.denominator).bit_length() - 1) * abs(y.numerator) <= _MAX_BITS:
            return sign * root**y.numerator
    if abs(y) > 10**100:  # It would magnify the base's last digits past the precision below.
        raise OverflowError
    context = decimal.Context(prec=130, traps=[decimal.Overflow, decimal.Underflow])
    try:
        result = context.power(*(context.divide(n.numerator, n.denominator) for n in (x, y)))
    except decimal.DecimalException:
        raise OverflowError from None
    return sign * _float(result)


def _exact_root(x: Fraction, degree: int) -> Fraction | None:
    if degree > 2:
        return None
    root = x if degree == 1 else Fraction(math.isqrt(x.numerator), math.isqrt(x.denominator))
    return root if root**degree == x else None


def _round(value: Number, places: Number = Fraction(0)) -> Number:
    """Halves go away from zero, as on paper."""
    if abs(_whole(places)) > MAX_DIGITS:
        raise OverflowError
    scale = Fraction(10) ** _whole(places)
    return math.floor(abs(_denoised(value)) * scale + Fraction(1, 2)) / scale * (-1 if value < 0 else 1)


def _perm(n: Number, k: Number | None = None) -> Number:
    total, chosen = _whole(n), _whole(n if k is None else k)
    if chosen <= total and chosen * (total.bit_length() - 3) > _MAX_BITS:
        raise OverflowError
    return Fraction(math.perm(total, chosen))


def _comb(n: Number, k: Number) -> Number:
    total, chosen = _whole(n), _whole(k)
    fewer = min(chosen, total - chosen)
    if fewer > 0 and fewer * ((total // fewer).bit_length() - 1) > _MAX_BITS:
        raise OverflowError
    return Fraction(math.comb(total, chosen))


def _log(value: Number, base: Number = math.e) -> float:
    def natural(x: Fraction) -> float:
        if abs(x - 1) < 0.5:
            return math.log1p(x - 1)
        return math.log(x) if 1e-300 < x < 1e300 else math.log(x.numerator) - math.log(x.denominator)

    return natural(Fraction(value)) / natural(Fraction(base))


def _exact_at_zero(function: Callable[[Number], float]) -> Callable[[Number], float]:
    """sin(pi) is 0, though the float pi is not quite pi."""
    return lambda x: 0.0 if abs(y := function(x)) < min(math.fabs(x), 1000) * 1e-15 else y


def _fold(function: Callable[[Number, Number], Number]) -> Callable[..., Number]:
    def fold(total: Number, *values: Number) -> Number:
        for value in values:
            total = _bounded(function(total, value))
        return total

    return fold


_sum = _fold(operator.add)
_sin, _cos = _exact_at_zero(math.sin), _exact_at_zero(math.cos)

CONSTANTS: dict[str, Number] = {"pi": math.pi, "e": math.e, "tau": math.tau}

# Each operator with its precedence.
OPERATORS: dict[str, tuple[int, Callable[[Number, Number], Number]]] = {
    "<<": (1, lambda x, n: _whole(x) * _power(Fraction(2), Fraction(_whole(n)))),
    ">>": (1, lambda x, n: Fraction(_whole(x) >> _whole(n))),
    "+": (2, operator.add),
    "-": (2, operator.sub),
    "*": (3, _product),
    "/": (3, lambda a, b: a / b or _product(a, 1 / b)),
    "//": (3, operator.floordiv),
    "%": (3, operator.mod),
    "^": (4, _power),
}

FUNCTIONS: dict[str, Callable[..., Number]] = {
    "abs": abs,
    "round": _round,
    "floor": lambda x: math.floor(_denoised(x)),
    "ceil": lambda x: math.ceil(_denoised(x)),
    "int": lambda x: math.trunc(_denoised(x)),
    "min": lambda *values: min(values),
    "max": lambda *values: max(values),
    "sum": _sum,
    "mean": lambda *values: _sum(*values) / len(values),
    "median": lambda *values: statistics.median(values),
    "sqrt": lambda x: _power(x, Fraction(1, 2)),
    "cbrt": lambda x: _power(x, Fraction(1, 3)),
    "pow": _power,
    "exp": lambda x: _float(math.exp(x) or math.inf),
    "log": _log,
    "ln": lambda x: _log(x),
    "log2": lambda x: _log(x, 2.0),
    "log10": lambda x: _log(x, 10.0),
    "sin": _sin,
    "cos": _cos,
    "tan": lambda x: _sin(x) / _cos(x),
    **{name: getattr(math, name) for name in ("asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh")},
    **{name: getattr(math, name) for name in ("degrees", "radians", "hypot")},
    "factorial": lambda n: _perm(n),
    "perm": _perm,
    "comb": _comb,
    "gcd": _fold(lambda a, b: Fraction(math.gcd(_whole(a), _whole(b)))),
    "lcm": _fold(lambda a, b: Fraction(math.lcm(_whole(a), _whole(b)))),
}
