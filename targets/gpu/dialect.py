"""All that differs between the C-like languages: how each spells types, ops and declarations."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ...ir.nodes import F32, F64, INT, WORD, Type

Spellings = dict[str | tuple[str, Type], str]

INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "lt": "<", "le": "<=", "eq": "==", "ne": "!="}
INFIX |= {"and": "&", "or": "|", "xor": "^", "shift_left": "<<", "shift_right": ">>"}
COMMON: Spellings = {
    **{name: f"{{0}} {symbol} {{1}}" for name, symbol in INFIX.items()},
    **{name: name for name in ("path_low", "path_high")},
    "point": "(path_low >> 8u) | (path_high << 24u)",
    # As arguments, these need no registers. A compiler that had to derive them would do so in every trip.
    ("round_key", INT): "key{0}",
    ("min", INT): "min({0}, {1})",
    ("max", INT): "max({0}, {1})",
    "neg": "-{0}",
    "not": "!{0}",
    "select": "{0} ? {1} : {2}",
    "quotient": "{0} / max({1}, 1u)",
}


@dataclass(frozen=True)
class Dialect:
    """How one of the C-like languages writes things.

    `spellings` maps an op's name, or its name and its last operand's type, to a format of its operands.

    The other formats take `type`, `name`, `value` and the like by name.
    """

    frame: str  # the file that the body goes into
    types: Mapping[Type, str]
    spellings: Mapping[str | tuple[str, Type], str]
    suffixes: Mapping[Type, str] = field(default_factory=lambda: {F32: "f", WORD: "u"})
    constant: str = "const {type} {name} = {value};"
    variable: str = "{type} {name} = {value};"
    array: str = "{type} {name}[{size}];"
    sum_array: str = "{type} {name}[{size}];"
    argument: str = "unsigned {name}"  # a word of the launch
    cast: str = "({type})({value})"
    array_index: str = "{index}"  # one that is not a literal, into an array whose `last` index is given
    scratch_load: str = "SCRATCH({type}, {name}, {index})"
    scratch_store: str = "SCRATCH({type}, {name}, {index}) = {value};"
    fail: str = "FAIL({number});"
    private_bytes: int = 1 << 17  # of all a thread's own arrays. A driver sets that aside for every thread.
    cache_bytes: int = 0  # of shared memory, for inputs
    slots: str = "slots"  # the number of sums in this launch

    def native_ops(self, fp64: bool) -> frozenset[tuple[str, Type]]:
        return frozenset(key for key in self.spellings if isinstance(key, tuple) and (fp64 or key[1] is not F64))
