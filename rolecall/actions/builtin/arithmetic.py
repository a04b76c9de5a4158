"""`calculate`: parses an arithmetic expression and evaluates it."""

from __future__ import annotations

import re
from collections.abc import Callable

from rolecall.actions.builtin import numeric
from rolecall.actions.builtin.numeric import CONSTANTS, FUNCTIONS, OPERATORS, Number
from rolecall.actions.tool import tool
from rolecall.errors import ToolError, suggest

MAX_LENGTH = 10_000
MAX_DEPTH = 100

_SPELLINGS = str.maketrans(
    {chr(code): chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}
    | dict(zip("×✕·⋅∗÷∕−–—。、[]{}［］｛｝【】〔〕", "*****//---.,()()()()()()", strict=True))
    | {"π": " pi ", "$": " ", "¥": " ", "￥": " ", "€": " ", "£": " "}
)
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_TOKEN = re.compile(
    r"(?P<number>0x[\da-f]+|0b[01]+|(?:\d+(?:_\d+)*\.?\d*|\.\d+)(?:e[+-]?\d+)?)"
    r"|(?:math\.|np\.)?(?P<name>[a-z_][a-z_\d]*)|\*\*|//|<<|>>|!!|\S"
)
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:,\d{3})+(?!,?\d)(?:\.\d*)?(?:e[+-]?\d+)?")
_SUFFIXES: dict[str, Callable[[Number], Number]] = {
    "!": FUNCTIONS["factorial"],
    "percent": lambda x: x / 100,
    "°": FUNCTIONS["radians"],
    "万": lambda x: x * 10**4,
    "亿": lambda x: x * 10**8,
}
_PRODUCT, _SIGN = OPERATORS["*"][0], OPERATORS["^"][0]


@tool(idempotent=True)
def calculate(expression: str) -> int | float:
    """Work out an arithmetic expression, such as (2189 + 2487) * 1.5 or sqrt(2) ^ 3.

    Args:
        expression: Numbers, + - * / // % ^, brackets, pi, e, and functions such as sqrt, round, min, max,
            log, sin and factorial. No units or variables.
    """
    if len(expression) > MAX_LENGTH:
        raise ToolError(f"The expression is longer than {MAX_LENGTH} characters. Work it out in parts.")
    try:
        parser = _Parser(_tokens(expression))
        value = parser.expression()
        parser.expect("")
        return numeric.plain(value)
    except ZeroDivisionError:
        raise ToolError("Division by zero.") from None
    except OverflowError:
        raise ToolError(
            f"A number is out of range: whole numbers go up to {numeric.MAX_DIGITS} digits, "
            "and others from 1e-307 to 1e308."
        ) from None


def _tokens(expression: str) -> list[str]:
    text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda m: f"^({m[0].translate(_SUPERSCRIPTS)})", expression)
    text = text.translate(_SPELLINGS).lower().strip().strip("`\"'").rstrip("=? \t\n\u3000").lstrip("=")
    text = re.sub(r"(?<=[\d)] )x(?= [\d(])|(?<=\d)(?<!\b0)x(?=\d)", "*", text)  # 3 x 4, but not 0x10
    tokens: list[str] = []
    in_call = [False]
    at = 0
    while match := _TOKEN.search(text, at):
        token, at = match["name"] or match[0], match.end()
        if grouped := _GROUPED.match(text, match.start()):
            if not in_call[-1]:
                token, at = grouped[0].replace(",", ""), grouped.end()
            elif ",0" in grouped[0] or ", " in text[max(match.start() - 2, 0) : grouped.end() + 2]:
                raise ToolError(f'Is "{grouped[0]}" one number or several? Leave out thousands separators.')
        if token == "(":
            in_call.append(in_call[-1] or bool(tokens and tokens[-1] in FUNCTIONS))
        elif token == ")" and len(in_call) > 1:
            in_call.pop()
        elif token == "%" and _is_percent(text[: at - 1], text[at:].lstrip()):
            token = "percent"
        tokens.append({"**": "^", "mod": "%", "of": "*"}.get(token, token))
    return tokens


def _is_percent(before: str, after: str) -> bool:
    """`50% - 3` and `15% of 80` are percentages; `10 % -3` and `10%3` are remainders."""
    if after.startswith(("+", "-")):
        return not before.endswith(" ")
    return after.startswith("of") or not re.match(r"[\w(.√]", after)


class _Parser:
    """Precedence climbing over the tokens. The empty token is the end."""

    def __init__(self, tokens: list[str]) -> None:
        self.tokens = ["", *reversed(tokens)]
        self.depth = 0

    def take(self, token: str) -> bool:
        found = self.tokens[-1] == token
        if found:
            self.tokens.pop()
        return found

    def expect(self, token: str) -> None:
        if not self.take(token):
            raise _unexpected(self.tokens[-1], f'"{token}"' if token else "an operator")

    def expression(self, min_precedence: int = 0) -> Number:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise ToolError(f"The expression is nested more than {MAX_DEPTH} deep. Work it out in parts.")
        value = self.operand()
        while True:
            token = self.tokens[-1]
            implied = token in ("(", "√") or token in CONSTANTS or token in FUNCTIONS  # 2(3 + 4), 2pi
            if token in _SUFFIXES:
                value = numeric.apply(self.tokens.pop(), _SUFFIXES[token], value)
            elif implied and min_precedence <= _PRODUCT:
                value = numeric.apply("*", OPERATORS["*"][1], value, self.expression(_PRODUCT + 1))
            elif token in OPERATORS and OPERATORS[token][0] >= min_precedence:
                precedence, function = OPERATORS[self.tokens.pop()]
                right = self.expression(precedence if token == "^" else precedence + 1)
                value = numeric.apply(token, function, value, right)
            else:
                self.depth -= 1
                return value

    def operand(self) -> Number:
        token = self.tokens.pop()
        if token in ("+", "-"):
            return self.expression(_SIGN) * (-1 if token == "-" else 1)
        if token == "√":
            return numeric.apply("sqrt", FUNCTIONS["sqrt"], self.expression(_SIGN))
        if token == "(":
            value = self.expression()
            self.expect(")")
            return value
        if token in CONSTANTS:
            return CONSTANTS[token]
        if token in FUNCTIONS:
            return numeric.apply(token, FUNCTIONS[token], *self.arguments())
        if re.match(r"\.?\d", token):
            return numeric.read(token)
        if token.isascii() and token.isidentifier():
            hint = suggest(token, [*FUNCTIONS, *CONSTANTS]) or f" Functions: {', '.join(FUNCTIONS)}."
            raise ToolError(f'"{token[:40]}" is not a known function or constant.{hint}')
        raise _unexpected(token, "a number")

    def arguments(self) -> list[Number]:
        self.expect("(")
        listed = self.lists_arguments() and self.take("(")
        values = [self.expression()]
        while self.take(","):
            values.append(self.expression())
        for _ in range(1 + listed):
            self.expect(")")
        return values

    def lists_arguments(self) -> bool:
        """Whether the next bracket holds commas of its own, as in `sum([1, 2])`."""
        depth = 0
        for token in reversed(self.tokens):
            depth += (token == "(") - (token == ")")
            if depth <= 0 or (depth == 1 and token == ","):
                break
        return depth == 1


def _unexpected(token: str, wanted: str) -> ToolError:
    found = f'"{token[:40]}"' if token else "the end of the expression"
    return ToolError(f"Expected {wanted} but found {found}. Write plain arithmetic, such as (2 + 3) * 4.")
