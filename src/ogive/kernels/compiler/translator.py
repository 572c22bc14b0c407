"""From a kernel's Python to LLVM's instructions, in one walk over its syntax.

Compile-time constants are folded during the walk, and a branch that a constant rules out is never
visited. Syntax that is not handled here is rejected, with its file and line.
"""

import ast
import builtins
import inspect
import operator
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from ogive.core.dtypes import BOOL
from ogive.kernels.compiler import arguments, arithmetic, objects, source
from ogive.kernels.compiler.arithmetic import as_int, binary, dtype_of, low_bits, truth
from ogive.kernels.compiler.flow import Conflict, Flow, Fork, Path
from ogive.kernels.compiler.function import Function, Unit, current, writing
from ogive.kernels.compiler.roles import Role, role_of
from ogive.kernels.compiler.source import CompileError
from ogive.kernels.compiler.trees import leaves
from ogive.kernels.compiler.values import Value

_OPERATORS: dict[type, arithmetic.Operator] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul,
    ast.Div: operator.truediv, ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod,
    ast.Pow: operator.pow, ast.LShift: operator.lshift, ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor,
    ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
    ast.Eq: operator.eq, ast.NotEq: operator.ne,
}  # fmt: skip


class Defined(NamedTuple):
    function: Function
    results: Any
    """Their types, or None."""


def define(unit: Unit, name: str, python: Any, types: Any, callers: Sequence[Any] = ()) -> Defined:
    """Add a Python function to a unit, as an LLVM function that takes words."""
    with writing(unit, name) as function:
        (words,) = function.code.arguments
        result = translate_call(python, arguments.read_words(words, types), callers)
        try:
            results = None if result is None else arguments.type_of(result)
            if not set(leaves(results)) <= {None, bool, int, float}:
                raise TypeError("only an inline function can return an array")
            arguments.write_words(words, () if result is None else result)
        except (TypeError, OverflowError) as error:
            raise CompileError(str(error), python, source.syntax(python).lineno) from error
        function.code.builder.ret(as_int(0).raw)
    return Defined(function, results)


def translate_call(python: Any, given: Sequence[Any], callers: Sequence[Any] = ()) -> Any:
    """Write the body of a Python function into the current LLVM function; return its result."""
    definition, unit = source.syntax(python), current().unit
    names, place = [parameter.arg for parameter in definition.args.args], unit.place
    if python in callers:
        raise TypeError(f"{python.__name__} cannot call itself")
    if len(names) != len(given):
        raise TypeError(f"{python.__name__} takes {len(names)} arguments, not {len(given)}")
    try:
        return _Call(python, dict(zip(names, given, strict=True)), callers).translate(definition)
    except CompileError as error:
        if callers:
            error.add_note(f"called from {place}")
        raise
    finally:
        unit.place = place


def _call_routine(python: Any, given: tuple[Any, ...], callers: Sequence[Any]) -> Any:
    unit, types = current().unit, arguments.type_of(given)
    if (key := (python, repr(types))) not in unit.routines:
        name = unit.module.get_unique_name(f"routine.{python.__name__}")
        unit.routines[key] = defined = define(unit, name, python, types, callers)
        defined.function.code.function.linkage = "internal"
        for attribute in "noinline", "optsize":
            defined.function.code.function.attributes.add(attribute)
    function, results = unit.routines[key]
    found = arguments.call(function.code.function, given, results or (), function.may_fail)
    return None if results is None else found


def _unsupported(node: ast.AST) -> Exception:
    return TypeError(f"a kernel cannot contain `{ast.unparse(node).splitlines()[0]}`")


def _apply(op: ast.AST, a: Any, b: Any) -> Any:
    if type(op) not in _OPERATORS:
        raise TypeError(f"a kernel cannot contain the operator {type(op).__name__}")
    return binary(_OPERATORS[type(op)], a, b)


def _compare(op: ast.cmpop, a: Any, b: Any) -> Any:
    match op:
        case ast.Is() | ast.IsNot() if a is None or b is None:
            holds = a is b
        case ast.In() | ast.NotIn():
            holds = objects.contains(b, a)
        case ast.Eq() | ast.NotEq() if isinstance(a, tuple):
            holds = objects.same(a, b)
        case _:
            return _apply(op, a, b)
    negated = isinstance(op, ast.IsNot | ast.NotIn | ast.NotEq)
    return arithmetic.logical_not(holds) if negated else holds


@cache
def _assigned(loop: ast.AST) -> frozenset[str]:
    names = (node for node in ast.walk(loop) if isinstance(node, ast.Name))
    return frozenset(name.id for name in names if isinstance(name.ctx, ast.Store))


class _Call:
    """The translation of one call of a function."""

    def __init__(self, function: Any, variables: dict[str, Any], callers: Sequence[Any]) -> None:
        self._function, self._callers = function, (*callers, function)
        self._flow = Flow(current().code.builder, variables)
        self._returns: list[Path] = []

    def translate(self, definition: ast.FunctionDef) -> Any:
        try:
            others = [field for field, given in ast.iter_fields(definition.args) if given]
            if set(others) - {"args"}:
                raise TypeError("a kernel's function has only plain parameters, without defaults")
            code = self._function.__code__
            if code.co_cellvars or code.co_flags & inspect.CO_GENERATOR:
                raise TypeError("a kernel's function cannot be a generator, or hold a closure")
            self._block(definition.body)
            if not (ends := self._returns + self._flow.leave_function(None)):
                raise TypeError("the function never returns")
            return self._flow.result_of(ends)
        except (TypeError, OverflowError) as error:
            raise CompileError(str(error), self._function, definition.lineno) from error

    # Statements.

    def _block(self, body: list[ast.stmt]) -> None:
        unit, path = current().unit, self._function.__code__.co_filename
        for node in body:
            if not self._flow.reachable:
                return
            unit.place = f"{path}:{node.lineno}"
            try:
                self._statement(node)
            except CompileError:
                raise
            except Exception as error:
                raise CompileError(str(error), self._function, node.lineno) from error

    def _statement(self, node: ast.stmt) -> None:
        flow = self._flow
        match node:
            case ast.Assign(targets, value):
                result = self._value(value)
                for target in targets:
                    self._assign(target, result)
            case ast.AugAssign(ast.Name(name) as target, op, value):
                self._assign(target, _apply(op, self._variable(name), self._value(value)))
            case ast.AugAssign(ast.Subscript(owner, subscript), op, value):
                array, index = objects.writable(self._value(owner)), self._value(subscript)
                array.write(index, _apply(op, array.read(index), self._value(value)))
            case ast.Expr(value):
                self._value(value)
            case ast.If(test, body, orelse):
                flow.choose(
                    self._fork(test), lambda: self._block(body), lambda: self._block(orelse)
                )
            case ast.Return(value):
                self._returns += flow.leave_function(value and self._value(value))
            case ast.For(target, ast.Call(function, limits, []), body, []) if (
                self._value(function) is range
            ):
                self._for(node, *self._items(limits))
            case ast.While(test, body, []):
                flow.loop(_assigned(node), lambda: self._fork(test), lambda: self._block(body))
            case ast.Break():
                flow.loops[-1].breaks.extend(flow.leave())
            case ast.Continue():
                flow.loops[-1].continues.extend(flow.leave())
            case ast.Pass():
                pass
            case _:
                raise _unsupported(node)

    def _for(self, node: ast.For, *limits: Any) -> None:
        """Loop over `range(*limits)`. Only a constant step may be negative."""
        if not 1 <= len(limits) <= 3:
            raise TypeError("range takes one to three arguments")
        start, stop, step = (0, *limits, 1) if len(limits) == 1 else (*limits, 1)[:3]
        flow, counter, place = (
            self._flow,
            f"<counter {len(self._flow.loops)}>",
            current().unit.place,
        )
        down = not isinstance(step, Value) and step < 0
        start, stop, stride = as_int(start), as_int(stop), as_int(step)
        if not down:
            step = stride if isinstance(step, Value) else step
            arithmetic.expect(step, lambda n: n > 0, ValueError, "a range's step is not positive")

        def test() -> Fork:
            at = flow.variables[counter]
            return flow.fork(at > stop if down else at < stop)

        def body() -> None:
            self._assign(node.target, flow.variables[counter])
            self._block(node.body)

        def advance() -> None:
            current().unit.place = place
            flow.variables[counter] = binary(operator.add, flow.variables[counter], stride)
            # With no signed wrap, LLVM can compute the trip count.
            flow.variables[counter].raw.flags.append("nsw")

        flow.variables[counter] = start
        flow.loop(_assigned(node) | {counter}, test, body, advance)
        flow.variables.pop(counter, None)

    def _assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name("_"):  # It may take any type, since it cannot be read.
                self._flow.variables["_"] = Conflict("it stands for values that are not used")
            case ast.Name(name):
                self._flow.variables[name] = value
            case ast.Tuple(parts):
                if not isinstance(value, tuple) or len(value) != len(parts):
                    raise TypeError(f"a tuple of {len(parts)} is needed")
                for part, item in zip(parts, value, strict=True):
                    self._assign(part, item)
            case ast.Subscript(owner, index):
                objects.writable(self._value(owner)).write(self._value(index), value)
            case _:
                raise _unsupported(target)

    # Conditions.

    def _fork(self, test: ast.expr, only_bools: bool = False) -> Fork:
        """Branch on a condition. As in Python, `and` and `or` stop at the operand that decides."""
        if isinstance(test, ast.BoolOp):
            tests = [partial(self._fork, operand, only_bools) for operand in test.values]
            return self._short_circuit(tests, decider=isinstance(test.op, ast.Or))
        holds = self._value(test)
        if only_bools and dtype_of(holds) is not BOOL:
            raise TypeError("outside a condition, `and` and `or` take only bools")
        return self._flow.fork(truth(holds))

    def _short_circuit(self, tests: Sequence[Callable[[], Fork]], decider: bool) -> Fork:
        """Run tests in turn until one comes out as `decider`."""
        decided: list[Path] = []
        for test in tests:
            yes, no = test()
            decided, undecided = (decided + yes, no) if decider else (decided + no, yes)
            if test is tests[-1] or not self._flow.join(undecided):
                break
        return (decided, undecided) if decider else (undecided, decided)

    def _as_bool(self, fork: Fork) -> Any:
        return self._flow.choose(fork, lambda: True, lambda: False)

    def _chain(self, node: ast.Compare) -> Any:
        """Return `a < b < c`, in which `c` is evaluated only if `a < b`."""
        operands = [self._value(node.left)]

        def link(op: ast.cmpop, right: ast.expr) -> Fork:
            operands.append(self._value(right))
            return self._flow.fork(truth(_compare(op, *operands[-2:])))

        links = [partial(link, *pair) for pair in zip(node.ops, node.comparators, strict=True)]
        return self._as_bool(self._short_circuit(links, decider=False))

    # Expressions.

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(name):
                return self._variable(name)
            case ast.Constant(constant):
                return constant
            case ast.BinOp(a, op, b):
                return _apply(op, self._value(a), self._value(b))
            case ast.Call(function, given, []):
                return self._call(self._value(function), given)
            case ast.Attribute(owner, name):
                return objects.attribute(self._value(owner), name)
            case ast.Subscript(owner, index):
                return objects.item(self._value(owner), self._value(index))
            case ast.Tuple(parts):
                return self._items(parts)
            case ast.Compare(a, [comparison], [b]):
                return _compare(comparison, self._value(a), self._value(b))
            case ast.Compare():
                return self._chain(node)
            case ast.UnaryOp(ast.Not(), ast.BoolOp() as a):
                return arithmetic.logical_not(self._as_bool(self._fork(a)))
            case ast.UnaryOp(ast.Not(), a):
                return arithmetic.logical_not(self._value(a))
            case ast.UnaryOp(ast.USub(), a):
                return arithmetic.negative(self._value(a))
            case ast.UnaryOp(ast.Invert(), a):
                return arithmetic.inverted(self._value(a))
            case ast.BoolOp():
                return self._as_bool(self._fork(node, only_bools=True))
            case ast.IfExp(test, a, b):
                fork = self._fork(test)
                return self._flow.choose(fork, lambda: self._value(a), lambda: self._value(b))
            case ast.Slice(low, high, None):
                return slice(low and self._value(low), high and self._value(high))
        raise _unsupported(node)

    def _wrapping(self, node: ast.expr) -> Any:
        """Return the argument of `wrapped`, of which only the low 64 bits matter."""
        match node:
            case ast.BinOp(a, op, b) if _OPERATORS.get(type(op)) in arithmetic.MODULAR:
                right = self._value if isinstance(op, ast.LShift) else self._wrapping
                x = binary(_OPERATORS[type(op)], self._wrapping(a), right(b), wraps=True)
            case ast.UnaryOp(ast.USub(), a):
                x = binary(operator.sub, 0, self._wrapping(a), wraps=True)
            case ast.UnaryOp(ast.Invert(), a):
                x = arithmetic.inverted(self._wrapping(a))
            case _:
                x = self._value(node)
        return low_bits(x)

    def _variable(self, name: str) -> Any:
        if name in self._flow.variables:
            if isinstance(value := self._flow.variables[name], Conflict):
                raise TypeError(f"{name} cannot be read here, because {value.reason}")
            return value
        if name in self._function.__code__.co_varnames:
            raise NameError(f"{name} is not set on every path to here")
        scope = self._function.__globals__
        if name not in scope and not hasattr(builtins, name):
            raise NameError(f"{name} is not defined")
        return scope[name] if name in scope else getattr(builtins, name)

    def _items(self, nodes: list[ast.expr]) -> tuple[Any, ...]:
        items: list[Any] = []
        for node in nodes:
            if not isinstance(node, ast.Starred):
                items.append(self._value(node))
            elif isinstance(several := self._value(node.value), tuple):
                items += several
            else:
                raise TypeError("only a tuple can be unpacked")
        return tuple(items)

    def _call(self, function: Any, nodes: list[ast.expr]) -> Any:
        if function is arithmetic.wrapped and len(nodes) == 1:
            return self._wrapping(nodes[0])
        given, role = self._items(nodes), role_of(function)
        if role is Role.PRIMITIVE:
            return function(*given)
        if role is Role.INLINE:
            return translate_call(function, given, self._callers)
        if role is Role.ROUTINE:
            return _call_routine(function, given, self._callers)
        if function is len:
            return objects.length(*given)
        if function in arithmetic.BUILT_IN:
            return arithmetic.built_in(function, given)
        name = getattr(function, "__name__", "this")
        raise TypeError(f"a kernel cannot call {name}, unless it is marked `inline` or `routine`")
