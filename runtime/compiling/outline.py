"""What the engine needs to know of a plan and of a kernel, without their IR. This is what the disk cache holds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ...ir import ops
from ...ir.nodes import INT, Buffer, Capacity, Function, Instruction, Role, Space, Type, Value, constant, free_values
from ...ir.parser import parse
from ...ir.printer import format_function
from ...passes.plan import Each, Extent, Plan, Stage
from ...targets.layout import Kernel, Layout
from .blueprint import Json


@dataclass
class Outline:
    """A `Plan` whose functions have no bodies."""

    stages: list[Stage]
    sums: list[Buffer]
    tapes: list[Buffer]
    assumes_indexes: bool
    can_checkpoint: bool
    notes: dict[str, Any]
    table_lengths: dict[str, Extent]
    host_reads: frozenset[str]  # the parameters that set-up reads
    sizing: Function | None


def describe_plan(plan: Plan) -> Json:
    return {
        "stages": [
            (
                stage.function.name,
                _describe_values(stage.function.parameters),
                stage.each.value,
                stage.on_host,
                stage.real.value,
            )
            for stage in plan.stages
        ],
        "sums": _describe_values(plan.sums),
        "tapes": _describe_values(plan.tapes),
        "assumes_indexes": plan.assumes_indexes,
        "can_checkpoint": plan.draft.recipe.checkpoints < plan.draft.checkpoint_depth,
        "notes": plan.notes,
        "table_lengths": plan.table_lengths,
        "sizing": plan.sizing and format_function(plan.sizing),
        "sizing_names": plan.sizing and [each.name for each in plan.sizing.parameters],  # the printer changes some
        "host_reads": sorted({value.name for value in free_values(plan.stages[0].function.body)}),
    }


def outline_from(described: Json) -> Outline:
    stages = [
        Stage(Function(name, _values_from(parameters), []), Each(each), on_host, Type(real))
        for name, parameters, each, on_host, real in described["stages"]
    ]
    return Outline(
        stages,
        _values_from(described["sums"]),
        _values_from(described["tapes"]),
        described["assumes_indexes"],
        described["can_checkpoint"],
        described["notes"],
        {name: Extent(*extent) for name, extent in described["table_lengths"].items()},
        frozenset(described["host_reads"]),
        described["sizing"] and _sizing_from(described["sizing"], described["sizing_names"]),
    )


def _sizing_from(text: str, names: list[str]) -> Function:
    (sizing,) = parse(text)
    for parameter, name in zip(sizing.parameters, names):
        parameter.name = name
    return sizing


def describe_kernel(kernel: Kernel) -> Json:
    return {
        "source": kernel.source,
        "lanes": kernel.lanes,
        "checks": [(check.site, check.fault) for check in kernel.checks],
        "scratch": _describe_values([buffer for buffer, _ in kernel.scratch]),
        "element_bytes": [size for _, size in kernel.scratch],
        "input_types": sorted(type.value for type in kernel.input_types),
        "wide": kernel.wide.value,
        "atomics": kernel.atomics,
        "reads_fixed": kernel.reads_fixed,
        "has_loops": kernel.has_loops,
        "shared_bytes": kernel.shared_bytes,
    }


def kernel_from(described: Json, signature: Function, layout: Layout) -> Kernel:
    return Kernel(
        signature,
        layout,
        described["source"],
        described["lanes"],
        [Instruction(ops.CHECK, (), None, *check) for check in described["checks"]],
        list(zip(_values_from(described["scratch"]), described["element_bytes"])),
        frozenset(map(Type, described["input_types"])),
        Type(described["wide"]),
        described["atomics"],
        described["reads_fixed"],
        has_loops=described["has_loops"],
        shared_bytes=described["shared_bytes"],
    )


def _describe_values(values: list[Value] | list[Buffer]) -> Json:
    return [
        (each.name, each.type.value, each.space.value, each.role.value, *Extent.of(each))
        if isinstance(each, Buffer)
        else (each.name, each.type.value, isinstance(each, Capacity))
        for each in values
    ]


def _values_from(described: Json) -> list[Any]:
    return [_buffer_from(*each) if len(each) > 3 else _scalar_from(*each) for each in described]


def _scalar_from(name: str, type: str, is_capacity: bool) -> Value:
    return (Capacity if is_capacity else Value)(Type(type), name)


def _buffer_from(name: str, type: str, space: str, role: str, length: int | str, width: int) -> Buffer:
    count = constant(length, INT) if isinstance(length, int) else Value(INT, length)
    return Buffer(Type(type), name, Space(space), count, width, Role(role))
