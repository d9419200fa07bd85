"""A piece of a run that needs nothing from the others, so that any machine can run it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ...ir.nodes import BATCHES
from ..compiling.build import Part
from ..launch import NO_OUTPUTS, DeviceOutputs, Floats, Inputs, Launch, Reporter


@dataclass
class Task:
    """Some stages, which run in turn on the same memory. It is a block of one row's paths, or some whole rows."""

    inputs: Inputs
    paths: Sequence[int]  # of each stage. One with none is skipped.
    slots: int
    outputs: int
    wanted: int  # how many of the outputs, from the first
    seed: int
    first_path: int
    threads: int | None
    whole: int = 0  # see `Launch`
    handed_over: int = 0  # how many of the outputs, from the first, the host's stages need of the device's

    @property
    def bytes_sent(self) -> int:
        return self.inputs.numbers.nbytes + 8 * self.slots * BATCHES

    def run(
        self, parts: Sequence[Part], progress: Reporter | None = None, meanwhile: Sequence[Callable[[], object]] = ()
    ) -> tuple[Floats, Floats]:
        """Return the sums and the wanted outputs. The first stage, which does most of the work, reports progress."""
        first = parts[0]
        sums = np.zeros((self.slots, BATCHES))
        on_device: DeviceOutputs | None = None
        if len(parts) > 1 and first.target.profile(first.options).keeps_outputs:
            on_device = first.target.device_outputs(self.outputs, first.options)
        outputs = NO_OUTPUTS if on_device else np.zeros(self.outputs)
        for part, paths in zip(parts, self.paths):
            if not paths:
                continue
            if on_device and part.target is not first.target:
                outputs = on_device.fetch(self.handed_over)
                on_device = None
            launch = Launch(
                self.inputs, sums, outputs, self.seed, self.first_path, paths, self.threads, whole=self.whole
            )
            launch.progress = progress if part is first else None
            launch.meanwhile = meanwhile
            launch.device_outputs = on_device
            part.executable(launch)
        return sums, on_device.fetch(self.wanted) if on_device else outputs[: self.wanted]
