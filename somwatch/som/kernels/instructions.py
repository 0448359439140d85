"""Writing vector code in LLVM's own terms, for Numba to inline."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from inspect import signature
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

I16, I32, I64, F64 = ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.DoubleType()
Value = Any


class Builder:
    """LLVM's builder, with shorthands for vectors and loops."""

    def __init__(self, builder: Any) -> None:
        self._builder = builder

    def __getattr__(self, name: str) -> Any:
        return getattr(self._builder, name)

    def at(self, pointer: Value, index: Value, stride: int = 1) -> Value:
        index = I64(index) if isinstance(index, int) else index
        return self.gep(pointer, [self.mul(index, I64(stride))])

    def read(self, pointer: Value, offset: int, count: int) -> Value:
        vector = ir.VectorType(pointer.type.pointee, count)
        return self.load(self.bitcast(self.at(pointer, offset), vector.as_pointer()), align=1)

    def write(self, pointer: Value, offset: int, value: Value) -> None:
        self.store(value, self.bitcast(self.at(pointer, offset), value.type.as_pointer()), align=1)

    def pick(self, vector: Value, lanes: list[int]) -> Value:
        return self.shuffle_vector(vector, vector, ir.VectorType(I32, len(lanes))(lanes))

    def splat(self, value: Value, count: int) -> Value:
        alone = self.insert_element(ir.VectorType(value.type, 1)(None), value, I32(0))
        return self.pick(alone, [0] * count)

    def lower(self, a: Value, b: Value) -> Value:
        return self.select(self.icmp_signed("<", a, b), a, b)

    def variable(self, value: Value) -> Value:
        with self.goto_entry_block():  # from where LLVM moves it into a register
            pointer = self.alloca(value.type)
        self.store(value, pointer)
        return pointer

    def update(self, variable: Value, operation: Callable[..., Value], value: Value) -> None:
        self.store(operation(self.load(variable), value), variable)

    def named(self, name: str, result: Any, *arguments: Value) -> Value:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        function = self.module.globals.get(name) or ir.Function(self.module, kind, name)
        return self.call(function, arguments)

    @contextmanager
    def repeat(self, stop: Value, step: int = 1) -> Iterator[Value]:
        """Loop from 0, at least once. These loops are short, so unrolling would only slow them."""
        index, body = self.variable(I64(0)), self.append_basic_block()
        self.branch(body)
        self.position_at_end(body)
        yield self.load(index)
        self.update(index, self.add, I64(step))
        after = self.append_basic_block()
        branch = self.cbranch(self.icmp_signed("<", self.load(index), stop), body, after)
        hints = ir.MDValue(self.module, [], name=str(len(self.module.metadata)))
        hints.operands = (hints, self.module.add_metadata(["llvm.loop.unroll.disable"]))
        branch.set_metadata("llvm.loop", hints)
        self.position_at_end(after)


def instruction(result: Any) -> Callable[[Callable[..., Value]], Any]:
    """Make compiled code inline what a function builds. It is given each array as a pointer."""

    def define(build: Callable[..., Value]) -> Any:
        def generate(context: Any, builder: Any, call: Any, arguments: list[Value]) -> Value:
            def unwrap(kind: Any, value: Value) -> Value:
                if isinstance(kind, types.BaseTuple):
                    return [unwrap(k, builder.extract_value(value, i)) for i, k in enumerate(kind)]
                if isinstance(kind, types.Array):
                    return cgutils.create_struct_proxy(kind)(context, builder, value=value).data
                return value

            values = map(unwrap, call.args, arguments, strict=True)
            return build(Builder(builder), *values)

        def typed(_: Any, *kinds: Any) -> Any:
            return result(*kinds), generate

        typed.__name__ = build.__name__
        typed.__signature__ = signature(build)  # type: ignore[attr-defined]
        return intrinsic(typed)

    return define
