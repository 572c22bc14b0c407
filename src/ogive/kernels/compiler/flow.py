"""Branches and loops: which value each variable has on each path through a function.

Variables are never stored in memory. Where paths meet, a phi instruction picks the value of the
path that was taken, and a variable that is the same constant on all paths stays a constant.
"""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple, TypeAlias

from ogive.kernels.compiler.arithmetic import Number, cast, common_type, is_number, lift
from ogive.kernels.compiler.function import current
from ogive.kernels.compiler.trees import mapped
from ogive.kernels.compiler.values import Value, llvm_type


class Path(NamedTuple):
    """A basic block that has no last instruction yet, and the variables at its end."""

    block: Any
    variables: dict[str, Any]
    result: Any = None
    """The value of the expression or function call that the path has just evaluated."""


Fork: TypeAlias = tuple[list[Path], list[Path]]
"""The paths on which a condition holds, and those on which it does not."""


class Conflict:
    """The value of a variable on whose type the paths disagree. Reading it is an error."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


class _Loop(NamedTuple):
    continues: list[Path]
    breaks: list[Path]


def _unroll_only_if_counted(back_edge: Any) -> None:
    """Keep LLVM from unrolling a loop whose trip count is not a constant."""
    module = back_edge.module
    option = module.add_metadata(["llvm.loop.unroll.runtime.disable"])
    loop = module.add_metadata([f"loop {len(module.metadata)}"])
    loop.operands = loop, option  # LLVM knows a loop's node by its reference to itself.
    back_edge.set_metadata("llvm.loop", loop)


class Flow:
    """The paths through one call of a function. At most one is being emitted at a time."""

    def __init__(self, builder: Any, variables: dict[str, Any]) -> None:
        self._builder = builder
        self.variables = variables
        self.reachable = True
        self.loops: list[_Loop] = []

    def leave(self, result: Any = None) -> list[Path]:
        """Stop writing the current path, if there is one, and return it with a result."""
        reachable, self.reachable = self.reachable, False
        return [Path(self._builder.block, self.variables, result)] if reachable else []

    def leave_function(self, result: Any) -> list[Path]:
        self.variables = {}
        return self.leave(result)

    def join(self, paths: list[Path]) -> bool:
        """Go on from where paths meet. Return whether there are any."""
        self.result_of(paths)
        return self.reachable

    def result_of(self, paths: list[Path]) -> Any:
        """Join paths, and return the result of the one that was taken."""
        self.reachable = bool(paths)
        if not paths:
            return None
        if len(paths) == 1:
            self.variables = dict(paths[0].variables)
            self._builder.position_at_end(paths[0].block)
            return paths[0].result
        meeting = self._builder.append_basic_block()
        self.variables = {
            name: self._merged(paths, [path.variables[name] for path in paths], meeting)
            for name in paths[0].variables
            if all(name in path.variables for path in paths)
        }
        result = self._merged(paths, [path.result for path in paths], meeting)
        if isinstance(result, Conflict):
            raise TypeError(f"the result must have one type on all paths, but {result.reason}")
        for path in paths:
            self._builder.position_at_end(path.block)
            self._builder.branch(meeting)
        self._builder.position_at_end(meeting)
        return result

    def _merged(self, paths: list[Path], options: list[Any], meeting: Any) -> Any:
        """Return whichever of `options` belongs to the path that was taken, or a `Conflict`."""
        builder = self._builder

        def phi(*numbers: Any) -> Any:
            if all(x is numbers[0] for x in numbers):
                return numbers[0]
            if not all(map(is_number, numbers)):
                raise TypeError("only numbers can be chosen at run time")
            dtype, lanes = common_type(*numbers)
            incoming = []
            for path, number in zip(paths, numbers, strict=True):
                builder.position_at_end(path.block)
                incoming.append((cast(number, dtype, lanes).raw, path.block))
            builder.position_at_end(meeting)
            chosen = builder.phi(llvm_type(dtype, lanes))
            chosen.incomings += incoming
            return Value(builder, chosen, dtype)

        if all(x is options[0] for x in options):
            return options[0]
        if conflicts := [x for x in options if isinstance(x, Conflict)]:
            return conflicts[0]
        try:
            return mapped(phi, *options)
        except TypeError as error:
            return Conflict(str(error))

    def fork(self, holds: Number) -> Fork:
        """End the current path with a branch. A constant leaves one side without any path."""
        here = self.leave()
        if not isinstance(holds, Value):
            return (here, []) if holds else ([], here)
        yes, no = self._builder.append_basic_block(), self._builder.append_basic_block()
        self._builder.cbranch(holds.raw, yes, no)
        return [Path(yes, here[0].variables)], [Path(no, here[0].variables)]

    def choose(self, fork: Fork, yes: Callable[[], Any], no: Callable[[], Any]) -> Any:
        """Write each side of a fork that can be reached, and return the result of the one taken."""
        ends = []
        for paths, write in zip(fork, (yes, no), strict=True):
            if self.join(paths):
                ends += self.leave(write())
        return self.result_of(ends)

    def loop(
        self,
        assigned: Collection[str],
        test: Callable[[], Fork],
        body: Callable[[], None],
        advance: Callable[[], None] = lambda: None,
    ) -> None:
        """Write a loop. Of the variables that it assigns, those that exist must keep their type."""
        builder, before = self._builder, self._builder.block
        starts = {
            name: mapped(lambda x: lift(x) if is_number(x) else x, value)
            for name, value in self.variables.items()
            if name in assigned and not isinstance(value, Conflict)
        }
        builder.branch(head := builder.append_basic_block())
        builder.position_at_end(head)

        def begin(start: Any) -> Any:
            if not isinstance(start, Value):
                return start
            phi = builder.phi(start.raw.type)
            phi.add_incoming(start.raw, before)
            return start.new(phi)

        carried = {name: mapped(begin, start) for name, start in starts.items()}
        self.variables.update(carried)
        inside, outside = test()
        self.loops.append(_Loop([], outside))
        if self.join(inside):
            body()
        continues, breaks = self.loops.pop()
        if self.join(continues + self.leave()):
            advance()
            for name, phis in carried.items():
                try:
                    mapped(self._carry, phis, self.variables[name])
                except TypeError as error:
                    raise TypeError(f"the loop changes the type of {name}: {error}") from None
            back_edge = builder.branch(head)
            if not current().unit.unrolls_any_loop:
                _unroll_only_if_counted(back_edge)
        self.join(breaks)

    def _carry(self, phi: Any, value: Any) -> None:
        """Make `value` what a variable holds at the start of the loop's next iteration."""
        if isinstance(value, Conflict):
            raise TypeError(value.reason)
        if not isinstance(phi, Value):
            if value is not phi:
                raise TypeError("only numbers can change from turn to turn")
        elif common_type(phi, value) != (phi.dtype, phi.lanes):
            raise TypeError("it starts as a bool")
        else:
            phi.raw.add_incoming(cast(value, phi.dtype, phi.lanes).raw, self._builder.block)
