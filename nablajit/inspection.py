"""What `.inspect()` returns: the IR after each stage, and what the target's compiler gets."""

from __future__ import annotations

from .ir.nodes import Function
from .ir.printer import format_function
from .runtime.program import Build


class Inspection:
    def __init__(self, traced: Function, simplified: Function, build: Build) -> None:
        lowered = [kernel.function for kernel in build.kernels]
        self._functions = {"trace": [traced], "simplify": [simplified], **build.plan.stages, "lower": lowered}
        self.stages = list(self._functions)
        self.source = build.kernels[1].source

    def ir(self, stage: str | None = None) -> str:
        """The IR's text after a stage: by default, the last."""
        if stage is not None and stage not in self._functions:
            raise ValueError(f"There is no stage {stage!r}. The stages are: {', '.join(self.stages)}")
        return "\n".join(map(format_function, self._functions[stage or self.stages[-1]]))

    def __repr__(self) -> str:
        return f"<Inspection with stages {', '.join(self.stages)}>"
