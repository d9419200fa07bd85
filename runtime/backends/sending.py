"""Puts a copy of a call's inputs on a GPU. It has one for each type that its kernels read."""

from __future__ import annotations

from ...ir.nodes import Space, Type
from ...targets.layout import Layout
from ..launch import Inputs
from .driver import DeviceBuffer, Driver, as_type

_FEWEST_SKIPPED = 1 << 14  # inputs, which take as long to send as another write to start


def send_inputs(driver: Driver, layout: Layout, inputs: Inputs, type: Type) -> DeviceBuffer:
    """Resident arrays are copied on the device. Only what is needed of the rest comes from the host."""
    size = inputs.numbers.size
    buffer = driver.zeros(size * type.size) if inputs.blank and type.is_real else driver.buffer(size * type.size)
    skipped = _needless(layout, inputs, type) if size > _FEWEST_SKIPPED else {}
    for offset, array in inputs.residents.items():
        if offset not in skipped:
            driver.copy(array.on_device(driver, type), buffer, offset * type.size, array.size * type.size)
            skipped[offset] = array.size
    start = 0
    for offset, length in (*sorted(skipped.items()), (size, 0)):
        if offset > start:
            driver.write(buffer, start * type.size, as_type(inputs.numbers[start:offset], type))
        start = offset + length
    return buffer


def _needless(layout: Layout, inputs: Inputs, type: Type) -> dict[int, int]:
    """By their offsets, the sizes of the large arrays that are blank, or that nothing reads from one copy."""
    spans = (
        inputs.span(each)
        for each, arena in layout.late
        if arena is Space.INPUT
        if each.name in inputs.blank or not (type.is_real or each.name in layout.integers)
    )
    return {span.start: size for span in spans if (size := span.stop - span.start) > _FEWEST_SKIPPED}
