"""Rewriting a user's functions with AutoGraph, so that their conditionals can take nodes.

AutoGraph, from the package diastatic-malt, turns each statement into a call such as
`ag__.if_stmt(...)`. This module supplies that `ag__`, and decides which functions are rewritten.
"""

import ast
import inspect
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import FunctionType, SimpleNamespace
from typing import Any

from malt.core import converter
from malt.impl import api
from malt.operators import FunctionScope
from malt.pyct import anno
from malt.pyct.errors import InaccessibleSourceCodeError

from ogive.fn import _control_flow as flow
from ogive.fn._branch_values import Returns, Unset, returned

_LIBRARIES = sys.stdlib_module_names | {"PIL", "malt", "numpy", "ogive", "pandas", "scipy", "torch"}
"""The packages whose functions are called as they are."""
_USE_THE_CALLERS_FRAME = (eval, globals, locals, super)
_CONTEXT = converter.ProgramContext(converter.ConversionOptions(True, optional_features=None))
_PLACEHOLDER = "body of a nested function "


class _Scope(FunctionScope):  # type: ignore[misc]
    def ret(self, value: Any, did_return: Any) -> Any:
        return returned(value, did_return)


def _undefined(name: str) -> Unset:
    return Unset(UnboundLocalError(f"{name!r} is used before it is assigned"))


def _loaded(value: Any) -> Any:
    if type(value) is Unset:
        raise value.error
    return value


def _loaded_or_undefined(load: Callable[[], Any], name: str) -> Any:
    try:
        return load()
    except (LookupError, AttributeError, NameError):
        return _undefined(name)


class _Simplifier(ast.NodeTransformer):
    """Spells out or refuses the syntax that AutoGraph gets wrong."""

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        return node  # Its annotations may declare fields.

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        # A branch becomes a function that declares its variables nonlocal, which bars annotations.
        plain = ast.Assign([node.target], self.visit(node.value)) if node.value else ast.Pass()
        return _in_place_of(node, plain)

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.AST:
        if node.name:
            node.body.insert(
                0, _in_place_of(node, ast.parse(f"{node.name} = ag__.caught()").body[0])
            )
            node.name = None
        return self.generic_visit(node)

    def _without_assignments(self, node: ast.AST) -> ast.AST:
        # These parts move into functions of their own, where the assignment would be lost.
        part = node.test if isinstance(node, ast.While) else node
        if any(isinstance(x, ast.NamedExpr) for x in ast.walk(part)):
            raise SyntaxError("it has `:=` where only `=` on a line of its own can be followed")
        return self.generic_visit(node)

    visit_BoolOp = visit_IfExp = visit_While = _without_assignments
    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _without_assignments

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if len(node.ops) == 1:
            return self.generic_visit(node)
        # AutoGraph would evaluate the middle of `a < b < c` twice, and so might draw it twice.
        a, b = (f"operand_{len(node.ops)}_{side}__" for side in "ab")
        call: Any = ast.parse(f"(lambda {a}, {b}: {a} < {b} and {b} < c)()", mode="eval").body
        first, rest = call.func.body.values
        first.ops, rest.ops, rest.comparators = node.ops[:1], node.ops[1:], node.comparators[1:]
        call.args = [node.left, node.comparators[0]]
        return self.generic_visit(call)

    def visit_Try(self, node: ast.Try) -> ast.AST:
        # These become flags, after which the `else` would still run.
        jumps = ast.Return | ast.Break | ast.Continue
        if node.orelse and any(isinstance(x, jumps) for line in node.body for x in ast.walk(line)):
            raise SyntaxError("it has `return`, `break` or `continue` in a `try` with an `else`")
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in (flow.RESULT, flow.HAS_RETURNED):
            raise SyntaxError(f"the name {node.id} is reserved; rename that variable")
        return node

    def visit_Match(self, node: ast.Match) -> ast.AST:
        raise SyntaxError("it has a `match` statement")


def _in_place_of(old: ast.AST, new: ast.stmt) -> ast.stmt:
    anno.copyanno(old, new, anno.Basic.ORIGIN)
    return ast.copy_location(new, old)


class _Rewriter(api.PyToPy):  # type: ignore[misc]
    def get_extra_locals(self) -> dict[str, Any]:
        own = {
            "if_stmt": flow.if_statement,
            "for_stmt": flow.for_statement,
            "if_exp": flow.if_expression,
            "and_": flow.and_,
            "or_": flow.or_,
            "not_": flow.not_,
            "converted_call": converted_call,
            "autograph_artifact": lambda function: function,
            "FunctionScope": _Scope,
            "Undefined": _undefined,
            "UndefinedReturnValue": Returns,
            "caught": sys.exception,
            "ld": _loaded,
            "ldu": _loaded_or_undefined,
        }
        return {"ag__": SimpleNamespace(**vars(super().get_extra_locals()["ag__"]) | own)}

    def transform_ast(self, node: ast.AST, ctx: Any) -> Any:
        """Rewrite a function, but not those defined inside it.

        They may be generators or callbacks, which must stay as they are. One that the definition
        calls is rewritten then.
        """
        bodies: dict[str, list[ast.stmt]] = {}
        for nested in _nested_functions(node):
            key = _PLACEHOLDER + str(len(bodies))
            # The placeholder mentions the body's names, so that they count as used later.
            names = ", ".join(sorted(_names(nested)))
            bodies[key], nested.body = nested.body, ast.parse(f"[{key!r}, {names}]").body
        if isinstance(node, ast.FunctionDef):
            names = ", ".join(sorted(_read_unnoticed(node)))
            node.body.insert(0, ast.parse(f"def read_later__(): [{names}]").body[0])
        node = super().transform_ast(_Simplifier().visit(node), ctx)
        for nested in [x for x in ast.walk(node) if isinstance(x, ast.FunctionDef)][::-1]:
            for x in ast.walk(nested):
                if isinstance(x, ast.Constant) and x.value in bodies:
                    nested.body = bodies.pop(x.value)
                    break
        return node


def _names(node: ast.AST) -> set[str]:
    return {x.id for x in ast.walk(node) if isinstance(x, ast.Name)}


def _read_unnoticed(function: ast.FunctionDef) -> set[str]:
    """Return the variables that may be read at a time that AutoGraph does not foresee.

    That is by a lambda or a generator, or after an exception. AutoGraph drops the assignments that
    it takes for unused, but keeps those to variables that a nested function mentions.
    """
    names, excepted = set(), set()
    for x in ast.walk(function):
        if isinstance(x, ast.Lambda | ast.GeneratorExp | ast.Try | ast.With):
            names |= _names(x)
        if isinstance(x, ast.Lambda):
            excepted |= {arg.arg for arg in ast.walk(x.args) if isinstance(arg, ast.arg)}
        # For `x[i] = ...`, it would restore the item even where `x` or `i` is not yet set.
        if isinstance(x, ast.Subscript | ast.Attribute) and isinstance(x.ctx, ast.Store):
            excepted |= _names(x)
    return names - excepted


def _nested_functions(node: ast.AST) -> list[ast.FunctionDef]:
    return [
        found
        for child in ast.iter_child_nodes(node)
        for found in ([child] if isinstance(child, ast.FunctionDef) else _nested_functions(child))
    ]


_REWRITER = _Rewriter()


def converted_call(
    function: Any, arguments: Sequence[Any], named: Mapping[str, Any] | None, scope: Any = None
) -> Any:
    """Call a function from rewritten code, rewriting it too if it is the user's."""
    named = named or {}
    if any(function is builtin for builtin in _USE_THE_CALLERS_FRAME):
        return api.converted_call(function, arguments, named, scope)
    if not flow.conditionals_enabled() or getattr(function, "_do_not_convert", None) is True:
        return function(*arguments, **named)
    if isinstance(function, partial):
        return converted_call(
            function.func, (*function.args, *arguments), function.keywords | dict(named)
        )
    if inspect.ismethod(function):
        return converted_call(function.__func__, (function.__self__, *arguments), named)
    if isinstance(method := inspect.getattr_static(type(function), "__call__", None), FunctionType):
        return converted_call(method, (function, *arguments), named)
    if not (isinstance(function, FunctionType) and _is_the_users(function)):
        return function(*arguments, **named)
    return _call_rewritten(function, arguments, named)


def _is_the_users(function: FunctionType) -> bool:
    # A decorator may have replaced `__module__`, but the globals tell where the code is from.
    package = function.__globals__.get("__name__", "").partition(".")[0]
    return package not in _LIBRARIES and "ag__" not in function.__code__.co_freevars


def _bare(function: FunctionType) -> FunctionType:
    """Return a copy without `__wrapped__`, which would lead `inspect` to another's source."""
    copy = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _call_rewritten(
    function: FunctionType, arguments: Sequence[Any], named: Mapping[str, Any]
) -> Any:
    try:
        rewritten, _, origins = _REWRITER.transform(_bare(function), _CONTEXT)
        failure = ""
    except Exception as error:  # It can still run as it is, unless it branches on a node.
        rewritten, origins, failure = function, {}, str(error)
        if isinstance(error, InaccessibleSourceCodeError):
            failure = "Python has not kept its source; define it in a file, or use fn.where"
    try:
        return rewritten(*arguments, **named)
    except Exception as error:
        if failure:
            error.add_note(f"{function.__qualname__} could not be rewritten: {failure}")
        # The traceback shows the rewritten code, so name the line that the user wrote.
        places = [(x.filename, x.lineno) for x in traceback.extract_tb(error.__traceback__)]
        if origin := next((origins[place] for place in places[::-1] if place in origins), None):
            line = origin.source_code_line.strip()
            error.add_note(f'at "{origin.loc.filename}", line {origin.loc.lineno}: {line}')
        raise
