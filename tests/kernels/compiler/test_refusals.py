"""What a kernel may not contain is refused when it is compiled, with its file and line."""

import linecache

import pytest
from snippets import function_of, kernel_of

from ogive.core.dtypes import FLOAT32
from ogive.kernels.compiler.source import CompileError

HELPERS = """
NUMBERS = [1, 2]

def unmarked(a):
    return a

@inline
def endless(a):
    return endless(a)  # here

@inline
def with_default(a, b=1):  # here
    return a

@inline
def two_types(a):  # here
    if a:
        return 1.5
    return 1

@routine
def takes_vector(a):
    return 1
"""

# The line at fault is the one that is marked, or else the body's first.
REFUSED = [
    # Syntax.
    ("[a for a in range(3)]", "cannot contain `\\[a for"),
    ("a = lambda: 1", "cannot contain"),
    ("raise ValueError", "cannot contain `raise"),
    ("assert a", "cannot contain `assert"),
    ("try: a = 1;; except Exception: pass", "cannot contain `try"),
    ("for i in ints: pass", "cannot contain `for i in ints"),
    ("for i in reversed(range(3)): pass", "cannot contain"),
    ("for i in range(3): pass;; else: pass", "cannot contain"),
    ("while a: a = 0;; else: pass", "cannot contain"),
    ("a, *b = 1, 2", "cannot contain `\\*b`"),
    ("a = (b := 2)", "cannot contain"),
    ("a = max(a, b, key=abs)", "cannot contain"),
    ("a = +a", "cannot contain"),
    ("a = a @ b", "operator MatMult"),
    ("a = a is b", "operator Is"),
    # Calls.
    ("print(a)", "cannot call print"),
    ("unmarked(a)", "cannot call unmarked"),
    ("a = round(x)", "cannot call round"),
    ("a = np.int64(a)", "cannot call int64"),
    ("a = a.bit_length()", "attribute bit_length"),
    ("endless(a)", "cannot call itself"),
    ("with_default(1, 2)", "without defaults"),
    ("two_types(a)", "one type on all paths"),
    ("takes_vector(load(ints, 0, 8))", "only an inline function"),
    ("a = min((a, b))", "only scalars"),
    # Names.
    ("a = nowhere", "nowhere is not defined"),
    ("a = NUMBERS[0]", "only a contiguous array or a tuple"),
    ("a = len(NUMBERS)", "has a length"),
    ("if a: c = 1;; a = c  # here", "not set on every path"),
    ("for i in range(a): pass;; a = i  # here", "not set on every path"),
    ("_ = 1;; a = _  # here", "_ cannot be read"),
    # Types.
    ("if a: b = x;; a = b > 0  # here", "types differ: float64 and int64"),
    ("x = x if a else 0", "types differ"),
    ("x = max(x, 0)", "types differ"),
    ("for i in range(a): b = b * 0.5", "changes the type of b"),
    ("c = False;; while c < a: c += 1  # here", "changes the type of c"),
    ("while a: ints = ints[1:]", "changes the type of ints"),
    ("a = (ints if a else ints[1:])[0]", "only numbers can be chosen"),
    ("a = a or b", "take only bools"),
    ("a = (a > 0) and b", "take only bools"),
    ("if ints: pass", "only a scalar is true or false"),
    ("if load(ints, 0, 8) > 0: pass", "only a scalar is true or false"),
    ("a, b = ints", "a tuple of 2"),
    ("a = (a, b) + (a, b)", "a number is needed"),
    ("a = (a, b) < (b, a)", "a number is needed"),
    ("x = x // 2", "floats have no floordiv"),
    ("x = x**2", "only constants"),
    ("for i in range(x): pass", "float64 cannot stand for int64"),
    ("ints[0] = x", "float64 cannot stand for int64"),
    ("a = wrapped(x + 1)", "float64 cannot stand for int64"),
    # Constants for which Python would do something else.
    ("a = a + 2**63", "does not fit int64"),
    ("a = a << 64", "shift is not from 0 to 63"),
    ("a = a // 0", "division by zero"),
    ("x = x / 0.0", "division by zero"),
    ("a = x < 2**53 + 1", "beyond 2\\*\\*53"),
    ("a = ints[-1]", "index is negative"),
    ("a = len(ints[:-1])", "index is negative"),
    ("a = ints[0, 0]", "has 1 axes"),
    ("a = len(ints[::2])", "cannot contain"),
    ("for i in range(0, a, 0): pass", "step is not positive"),
    ("a = get(ints, -1)", "index is negative"),
    ("ints[a > 0] = 1", "cannot be a bool"),
    # Vectors.
    ("v.total(load(ints, 0, 8) < 4)", "only numbers"),
    ("load(ints, 0, 8) << 64", "shift is not from 0 to 63"),
    ("v.splat(0, np.int32, 8) < 1 << 31", "does not fit int32"),
    ("v.from_bitmask(a, v.splat(0, np.int8, 32))", "too few bits"),
    ("load(ints, 0, 8) + load(ints, 0, 4)", "int64 x 4 and int64 x 8"),
    ("load(ints, 0, 8) * 0.5", "float64 cannot stand for int64"),
    ("load(ints, 0, 8) / 2", "have no truediv"),
    ("v.splat(1 << 32, np.int32, 8)", "does not fit int32"),
    ("v.lane(load(ints, 0, 8), 8)", "no such lane"),
    ("store(ints, 0, v.splat(0, np.int32, 8))", "not as wide"),
    ("ints[0] = load(ints, 0, 8)", "use store"),
]


def refusal(source, folder, match, dtype=None):
    with pytest.raises(CompileError, match=match) as caught:
        kernel_of(source, folder, dtype=dtype)
    error = caught.value
    assert error.filename.startswith(str(folder))
    assert "snippet_" in str(error)
    assert f"line {error.lineno}" in str(error)
    return error, linecache.getline(error.filename, error.lineno).strip()


@pytest.mark.parametrize(("body", "reason"), REFUSED)
def test_a_statement_is_refused_at_its_line(body, reason, tmp_path):
    error, line = refusal(HELPERS + function_of(body), tmp_path, reason)
    in_helper = body.startswith(("endless", "with_default", "two_types"))
    if in_helper or "# here" in body:
        assert line.endswith("# here")
    else:
        assert line == body.split(";; ")[0]
    assert bool(getattr(error, "__notes__", None)) == in_helper


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("def f(a): pass", "argument of type None"),
        ("def f(a: str): pass", "argument of type <class 'str'>"),
        ("def f(a: int) -> float: return 1.5", "returns None, or up to 4 ints"),
        ("def f(a: int) -> int: return 1.5", "what its annotation says"),
        ("def f(a: int) -> int: pass", "what its annotation says"),
        ("def f(a: int) -> tuple[int, int]: return a", "what its annotation says"),
        ("def f(a: Ints) -> int: return a", "only an inline function can return an array"),
        ("def f(a: int, *rest: int): pass", "only plain parameters"),
        ("def f(a: Values): put(a, 0, 1)", "only a contiguous array can be written"),
        ("def f(a: AnyValues): load(a, 0, 8)", "only be passed to another kernel"),
        ("def f(a: int):\n    while True: pass", "never returns"),
        ("def f(a: int):\n    if False: yield", "cannot be a generator"),
        ("def f(a: int):\n    if False: lambda: a", "or hold a closure"),
        ("def f(a: Ints): v.floor(load(a, 0, 8))", "LLVM refuses"),
        ("f = lambda: None", "needs a `def` at the top level"),
        ("def g():\n    def f(): pass\n    return f\nf = g()", "needs a `def` at the top level"),
    ],
)
def test_a_signature_is_refused(source, reason, tmp_path):
    _, line = refusal(source, tmp_path, reason, FLOAT32)
    assert "def f" in line or "lambda" in line
