"""Random programs of branches, loops, calls and arithmetic.

A program's text has marks such as `FITS(...)` wherever a kernel may differ from Python. `plain`
deletes them. `MONITORS` defines them as functions that raise when the program leaves the subset.
"""

import random
import re

INTS, FLOATS, BOOLS = ["a", "b", "c", "d"], ["x", "y"], ["p", "q"]
SIZE = 8
PARAMETERS = "a: int, b: int, x: float, y: float, p: bool, ints: Ints, floats: Floats"

MONITORS = """
def monitor(holds):
    def check(value):
        if not holds(value):
            raise ArithmeticError(value)
        return value
    return check

FITS = monitor(lambda n: -(2**63) <= n < 2**63)
EXACT = monitor(lambda n: abs(n) <= 2**53)
SHIFT = monitor(lambda n: 0 <= n < 64)
INDEX = monitor(lambda n: n >= 0)
STEP = monitor(lambda n: n > 0)
"""


def plain(text):
    return re.sub(r"\b(FITS|EXACT|SHIFT|INDEX|STEP)\(", "(", text)


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.helpers = []

    def pick(self, *options):
        """Return one of some options, calling it if it is a function."""
        option = self.random.choice(options)
        return option() if callable(option) else option

    def program(self):
        lines = []
        for name in ("first", "second"):
            role = self.pick("inline", "routine")
            body = self.body("c, x")
            lines += [f"@{role}", f"def {name}(a, b, x, y, p, ints, floats):", *body, ""]
            self.helpers.append(name)
        lines += [f"def f({PARAMETERS}) -> tuple[int, int, int, int]:", *self.body("a, b, c, d")]
        return "\n".join(lines) + "\n"

    def body(self, results):
        self.results = results
        return indented(
            [
                "c, d, q, k = a % 7, b >> 60, not p, 3",
                *self.block(0, in_loop=False, statements=5),
                "floats[0], floats[1], ints[0] = x, y, p + 2 * q + 4 * k",
                f"return {results}",
            ]
        )

    # Expressions. Each depends on an argument, so that none is refused as a constant.

    def int(self, depth=0):
        if depth > 2 or self.random.random() < 0.25:
            return self.pick(*INTS)

        def a():
            return self.int(depth + 1)

        def b():
            return self.pick(a, a, "k", "1", "2", "8", "-3", "5", "True")

        def own():
            """Return an operand whose own arithmetic is checked, even inside `wrapped`."""
            return f"int({a()})"

        def small():
            return self.pick(lambda: f"({a()} & 7)", lambda: f"({a()} % 5)", "k", "1")

        return self.pick(
            lambda: f"FITS({a()} {self.pick('+', '-', '*')} {b()})",
            lambda: f"FITS({b()} {self.pick('+', '-')} {a()})",
            lambda: f"({a()} {self.pick('&', '|', '^')} {b()})",
            lambda: f"FITS({a()} {self.pick('//', '%')} {self.pick(b, lambda: f'({a()} | 1)')})",
            lambda: f"FITS({a()} {self.pick('<<', '>>')} SHIFT({self.pick(*[small] * 7, a)}))",
            lambda: f"wrapped({own()} * 6364136223846793005 - ({own()} << {small()}) + 2**63)",
            lambda: f"wrapped(-{own()} ^ ~{own()})",
            lambda: f"FITS({self.pick('-', 'abs')}({self.pick(a, a, 'p')}))",
            lambda: f"(~{own()})",
            lambda: f"{self.pick('min', 'max')}({a()}, {b()}, {b()})",
            lambda: f"({a()} if {self.condition(depth + 1)} else {a()})",
            lambda: f"FITS({self.bool(depth + 1)} + {a()})",
            lambda: f"FITS({self.pick('int', 'math.floor')}({self.float(depth + 1)}))",
            lambda: f"ints[{self.index(depth)}]",
            lambda: f"FITS(len(ints[{small()} : INDEX({a()} & 15)]) + {a()})",
            lambda: f"({a()}, {b()}, {a()})[{a()} % 3]",
        )

    def index(self, depth):
        return f"INDEX(int({self.int(depth + 1)}){self.pick(*[f' % {SIZE}'] * 15, '')})"

    def float(self, depth=0):
        if depth > 2 or self.random.random() < 0.25:
            return self.pick(*FLOATS)

        def a():
            return self.float(depth + 1)

        def b():
            return self.pick(a, a, "0.1", "-2.5", "3", lambda: self.int(depth + 1))

        return self.pick(
            lambda: f"({a()} {self.pick('+', '-', '*', '/')} {b()})",
            lambda: f"({b()} {self.pick('+', '-', '*')} {a()})",
            lambda: f"(EXACT({self.int(depth + 1)}) / EXACT({self.int(depth + 1)} | 1))",
            lambda: f"{self.pick('-', 'abs', 'float')}({a()})",
            lambda: f"float({self.int(depth + 1)})",
            lambda: f"math.sqrt({self.pick('abs', 'abs', 'abs', '')}({a()}))",
            lambda: f"{self.pick('min', 'max')}({a()}, {self.pick(a, '0.0', '-0.0')})",
            lambda: f"({a()} if {self.condition(depth + 1)} else {a()})",
            lambda: f"floats[{self.index(depth)}]",
        )

    def bool(self, depth=0):
        if depth > 2 or self.random.random() < 0.15:
            return self.pick(*BOOLS)

        def a():
            return self.bool(depth + 1)

        def n():
            return self.int(depth + 1)

        def op():
            return self.pick("<", "<=", ">", ">=", "==", "!=")

        return self.pick(
            lambda: f"({n()} {op()} {self.pick(n, '0', 'k')})",
            lambda: f"({n()} {op()} {n()} {op()} {n()})",
            lambda: f"({self.float(depth + 1)} {op()} {self.float(depth + 1)})",
            lambda: f"(EXACT({n()}) {op()} {self.float(depth + 1)})",
            lambda: f"({a()} {self.pick('and', 'or', '&', '|', '^', '==', '<')} {a()})",
            lambda: f"(not {self.condition(depth + 1)})",
            lambda: f"({n()} {self.pick('in', 'not in')} (0, k, {n()}))",
            lambda: f"(({n()}, {a()}) {self.pick('==', '!=')} ({n()}, {a()}))",
            lambda: f"math.isinf({self.float(depth + 1)})",
            lambda: f"bool({self.pick(n, lambda: self.float(depth + 1))})",
        )

    def condition(self, depth=0):
        def operand():
            kind = self.random.choice([self.bool, self.bool, self.int, self.float])
            return kind(depth + 1)

        return self.pick(
            operand,
            operand,
            lambda: f"({operand()} {self.pick('and', 'or')} {self.pick(operand, 'k > 2')})",
            lambda: f"({self.pick(operand, 'k > 2')} and {operand()} or {operand()})",
        )

    # Statements.

    def block(self, depth, in_loop, statements=2):
        count = self.random.randint(1, statements)
        return [line for _ in range(count) for line in self.statement(depth, in_loop)]

    def statement(self, depth, in_loop):
        def inner(loop=in_loop):
            return indented(self.block(depth + 1, loop))

        def call():
            if not self.helpers:
                return ["pass"]
            given = f"*({self.int(2)}, {self.int(2)}), {self.float(2)}, y, {self.bool(2)}"
            return [f"d, y = {self.pick(*self.helpers)}({given}, ints, floats)"]

        def leave():
            jumps = ["break", "continue"] * 2 if in_loop else []
            return [f"if {self.bool()}:", "    " + self.pick(*jumps, f"return {self.results}")]

        def counted():
            limits = self.pick(
                lambda: f"{self.int(2)} % 4",
                lambda: f"{self.int(2)} % 4 - 2, {self.int(2)} % 6",
                lambda: f"{self.int(2)} % 6, {self.int(2)} % 3 - 1, -2",
                lambda: f"1, 7, STEP({self.int(2)} % {self.pick('3 + 1', '3 + 1', '9 - 1')})",
                "k",
            )
            return [f"for {self.pick('c', 'd', '_')} in range({limits}):", *inner(True)]

        def conditional_loop():
            n = f"turns{depth}"
            test = f"{n} < 3 and {self.condition()}"
            top = self.pick(
                [f"while {test}:"], ["while True:", f"    if not ({test}):", "        break"]
            )
            return [f"{n} = 0", *top, f"    {n} += 1", *inner(True)]

        simple = [
            lambda: [f"{self.pick(*INTS)} = {self.int()}"],
            lambda: [f"{self.pick(*FLOATS)} = {self.float()}"],
            lambda: [f"{self.pick(*BOOLS)} = {self.bool()}"],
            lambda: [f"k = {self.pick(1, 2, 5)}"],
            lambda: [f"a, b = b, {self.int()}"],
            lambda: [f"{self.pick(*INTS)} {self.pick('^=', '|=', '&=')} {self.int()}"],
            lambda: [f"ints[{self.index(1)}] {self.pick('=', '^=')} {self.int()}"],
            lambda: [f"floats[{self.index(1)}] {self.pick('=', '-=')} {self.float()}"],
            call,
            leave,
        ]
        compound = [
            lambda: [f"if {self.condition()}:", *inner()],
            lambda: [f"if {self.condition()}:", *inner(), "else:", *inner()],
            lambda: [f"if {self.condition()}:", *inner(), "elif k == 3:", *inner()],
            counted,
            counted,
            conditional_loop,
        ]
        return self.pick(*simple, *compound * (2 - depth))


def indented(lines):
    return ["    " + line for line in lines]


def arguments(rng):
    """Return the arguments of a program: mostly small numbers, and now and then an extreme one."""

    def whole():
        extreme = rng.choice([2**63 - 1, -(2**63), 2**53 + 1, 2**32, rng.getrandbits(63)])
        return extreme if rng.random() < 0.07 else rng.randint(-9, 12)

    def real():
        extreme = rng.choice([float("nan"), float("inf"), -0.0, 0.0, 1e300, -(2.0**63), 5e-324])
        return extreme if rng.random() < 0.07 else rng.uniform(-20, 20)

    arrays = [whole() for _ in range(SIZE)], [real() for _ in range(SIZE)]
    return whole(), whole(), real(), real(), rng.random() < 0.5, *arrays
