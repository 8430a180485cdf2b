"""Writing LLVM's assembly language, one instruction at a time."""

import struct
from typing import NamedTuple

import numpy as np

_SUFFIXES = {"double": "f64", "float": "f32", "ptr": "p0"}


class Value(NamedTuple):
    """An operand: a scalar if `width` is 1, and otherwise a vector. It prints with its type."""

    name: str
    element: str
    width: int = 1

    @property
    def type(self) -> str:
        return self.element if self.width == 1 else f"<{self.width} x {self.element}>"

    @property
    def suffix(self) -> str:
        """How the names of intrinsics spell the type."""
        element = _SUFFIXES.get(self.element, self.element)
        return element if self.width == 1 else f"v{self.width}{element}"

    def __str__(self) -> str:
        name, element, width = self
        return f"{element} {name}" if width == 1 else f"<{width} x {element}> {name}"


def literal(number: float, element: str, width: int = 1) -> Value:
    if element in ("double", "float"):
        if element == "float":
            with np.errstate(all="ignore"):
                number = float(np.float32(number))
        text = "0x" + struct.pack(">d", number).hex()
    else:
        text = str(int(number))
    return Value(text if width == 1 else f"splat ({element} {text})", element, width)


def sequence(numbers: range | list[int], element: str) -> Value:
    return Value("<" + ", ".join(f"{element} {number}" for number in numbers) + ">", element, len(numbers))


class Writer:
    """The instructions of one function. `preamble` collects the declarations and helpers that they call."""

    def __init__(self, preamble: dict[str, str]) -> None:
        self.preamble = preamble
        self.lines: list[str] = []
        self.block = "entry"
        self.count = 0

    def fresh(self, element: str, width: int = 1) -> Value:
        self.count += 1
        return Value(f"%v{self.count}", element, width)

    def emit(self, instruction: str, element: str, width: int = 1) -> Value:
        self.count += 1
        self.lines.append(f"%v{self.count} = {instruction}")
        return tuple.__new__(Value, (f"%v{self.count}", element, width))  # Skips two calls in a hot path.

    def begin(self, block: str) -> None:
        self.lines.append(f"{block}:")
        self.block = block

    def binary(self, instruction: str, a: Value, b: Value | float) -> Value:
        if not isinstance(b, Value):
            b = literal(b, a.element, a.width)
        element = "i1" if instruction[1:4] == "cmp" else a.element
        return self.emit(f"{instruction} {a}, {b.name}", element, a.width)

    def select(self, condition: Value, a: Value | float, b: Value) -> Value:
        if not isinstance(a, Value):
            a = literal(a, b.element, b.width)
        return self.emit(f"select {condition}, {a}, {b}", b.element, b.width)

    def cast(self, instruction: str, value: Value, element: str) -> Value:
        return self.emit(
            f"{instruction} {value} to {value._replace(element=element).type}", element, value.width
        )

    def call(
        self, name: str, like: Value | None, *args: Value, flags: str = "", convention: str = ""
    ) -> Value:
        """Call a function whose result has the type of `like`, declaring it if it is new."""
        type = like.type if like else "void"
        callee = f"{convention} {type} @{name}".lstrip()
        if name not in self.preamble:
            self.preamble[name] = f"declare {callee}({', '.join(arg.type for arg in args)}) nounwind"
        call = f"call {flags}{callee}({', '.join(map(str, args))})"
        if like is None:
            self.lines.append(call)
            return args[0]
        return self.emit(call, like.element, like.width)

    def intrinsic(self, name: str, *args: Value) -> Value:
        return self.call(f"{name}.{args[0].suffix}", args[0], *args)

    def splat(self, scalar: Value, width: int) -> Value:
        type = scalar._replace(width=width).type
        first = self.emit(f"insertelement {type} poison, {scalar}, i32 0", scalar.element, width)
        zeros = f"<{width} x i32> zeroinitializer"
        return self.emit(f"shufflevector {first}, {type} poison, {zeros}", scalar.element, width)

    def lane(self, vector: Value, position: int) -> Value:
        return self.emit(f"extractelement {vector}, i32 {position}", vector.element)

    def shuffle(self, a: Value, b: Value, positions: range) -> Value:
        return self.emit(f"shufflevector {a}, {b}, {sequence(positions, 'i32')}", a.element, len(positions))

    def offset(self, pointer: Value, element: str, index: Value) -> Value:
        if index.name == "0":
            return pointer
        return self.emit(f"getelementptr {element}, {pointer}, {index}", "ptr", index.width)

    def function(self, header: str) -> str:
        # With optnone LLVM keeps our order of instructions, in a third less time, and the code is as quick.
        return "\n".join([f"define {header} nounwind noinline optnone {{", "entry:", *self.lines, "}"])
