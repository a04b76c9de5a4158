import math
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rolecall.actions.builtin import calculate
from rolecall.errors import ToolError

ANSWERS = {
    "2^3": 8,
    "2^3^2": 512,
    "-2**2": -4,
    "2^-1": 0.5,
    "2 * 3^2 + 1": 19,
    "10 - 3 - 2": 5,
    "0.1 + 0.2": 0.3,
    "2189.0 + 2487": 4676,
    "1/3*3": 1,
    "1/3": 1 / 3,
    "2^200 + 1": 2**200 + 1,
    "（１２＋３）×４÷５＝？": 12,
    "【1.5 − 0.5】×［2］": 2,
    "2² + 10⁻¹": 4.1,
    "$1,234,567.5 * 2": 2469135,
    "max(100,200,300)": 300,
    "sum([1, 2, 3]) + max((1 + 2) * 2, 4)": 12,
    "007 + 0x10 + 1e3 + 1_000": 2023,
    "15% of 80 + 50% - 1": 11.5,
    "10 % 3 + 10 % -3 + 7 // 2": 2,
    "2(3 + 4)": 14,
    "3 x 4 + 10x2": 32,
    "max(100,200) + round(1.25, 1)": 201.3,
    "(1 + 1e-90)^1e90": 2.71828182845905,
    "2189万 + 1.5亿": 171890000,
    "5! + factorial(0)": 121,
    "1000!": math.factorial(1000),
    "comb(10^20, 2) + perm(5, 2)": math.comb(10**20, 2) + 20,
    "round(2.675, 2) + round(2.5)": 5.68,
    "round(-1250, -2)": -1300,
    "sqrt(2)^2 + √16": 6,
    "sqrt((10^30 + 1)^2)": 10**30 + 1,
    "(-8)^(1/3)": -2,
    "floor(log(1000, 10)) + math.log2(8) + ln(e)": 7,
    "log10(10^3000)": 3000,
    "sin(pi) + sin(30°)": 0.5,
    "2π": 6.28318530717959,
    "round((1 + 0.05/365)^(365*30), 6)": 4.481229,
    "(-1)^(10^100 + 1) + 0^0": 0,
    "1 << 10 >> 2": 256,
    "gcd(12, 18) + lcm(4, 6) + mean(1, 2, 6) + median(1, 9, 2)": 23,
    "+".join(["1"] * 3000): 3000,
}


@pytest.mark.parametrize("expression", ANSWERS, ids=lambda text: text[:30])
def test_it_gives_the_answer_a_person_would(expression):
    assert repr(calculate(expression)) == repr(ANSWERS[expression])


@pytest.mark.parametrize(
    "expression",
    [
        *("9**9**9", "pow(9, 9^9)", "0.5^(9^9)", "1.5^1e300", "pi^9^9", "2^(10^3999 / 3)", "exp(1e9)"),
        *("factorial(10^9)", "(99!)!", "comb(10^9, 10^8)", "perm(10^9, 10^8)", "1 << 10^12", "exp(-1e9)"),
        *("1e999999999", "1e-999999999", "round(1, 10^9)", "round(1, -10^9)", "9" * 5000, "10^400 / 3"),
        *(
            "*".join(["10^3000"] * 500),
            "pi * 1e308",
            "1e-200 * pi * 1e-200",
            "pi / 1e200 / 1e200",
            "lcm(10^3000 + 1, 10^3000 + 3)",
        ),
    ],
    ids=lambda text: text[:30],
)
def test_numbers_that_would_take_long_are_refused(expression):
    with pytest.raises(ToolError, match="out of range"):
        calculate(expression)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("1/0", "Division by zero"),
        ("0^-1", "Division by zero"),
        ("tan(pi/2)", "Division by zero"),
        ("sqrt(-1)", "sqrt is not defined for -1"),
        ("2.5!", "not defined for 2.5"),
        ("sqr(4)", 'Did you mean "sqrt"'),
        ("sqrt(1, 2)", "does not take 2 arguments"),
        ("max(1,000, 2)", "one number or several"),
        ("1,5 + 1", 'found ","'),
        ("1½", 'found "½"'),
        ("3 kg", 'found "kg"'),
        ("(1 + 2", 'Expected ")"'),
        ("", "Expected a number"),
        ("__import__('os')", "not a known function"),
        ("(" * 500 + "1" + ")" * 500, "nested"),
        ("-" * 5000 + "1", "nested"),
        ("1+" * 9000, "longer than"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_is_explained(expression, message):
    with pytest.raises(ToolError, match=re.escape(message)):
        calculate(expression)


PIECES = [*"0129.,()+-*/^%!e ", "99", "pi", "<<", ">>", "//", "sqrt(", "log(", "comb(", "round(", "sin("]


@pytest.mark.slow
@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join) | st.text(max_size=8))
def test_any_text_gives_a_finite_number_or_a_tool_error(expression):
    try:
        result = calculate(expression)
    except ToolError:
        return
    assert isinstance(result, int) or math.isfinite(result)
