"""From a plan's functions to what a target can run. Each step is taken when it is first needed."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...errors import NablaError, within_stack
from ...ir.interpreter import PathFailed
from ...ir.nodes import F64, STORED, Function, free_values, local_buffers
from ...ir.site import describe
from ...lazy import lazy
from ...passes.autodiff.tape import CAPACITY
from ...passes.pipeline import Recipe, lower, make_plan
from ...targets.layout import Kernel, Layout
from ..launch import Inputs
from ..target import Executable, Flavour, Target

if TYPE_CHECKING:
    from ..distributed.parcel import Parcel
    from ..engine.sweep import Joined

_FIRST_CAPACITY = 16
_MOST_STORE_BYTES = 1 << 26


@dataclass(eq=False)
class Part:
    """One function for one target. Only its executable needs a device."""

    function: Function
    target: Target
    flavour: Flavour
    layout: Layout
    surround: Callable[[Function], Function] | None = None  # see `lower`

    @lazy
    @within_stack()
    def kernel(self) -> Kernel:
        lowered = lower(self.function, self.target.profile(self.flavour), self.surround)
        return self.target.emit(lowered, self.layout, self.flavour)

    @lazy
    def executable(self) -> Executable:
        return self.target.load(self.kernel, self.flavour, self.flavour.device)

    @lazy
    @within_stack()
    def parcel(self) -> Parcel:
        from ..distributed.parcel import Parcel

        return Parcel(self)

    def on(self, executor: Executor | None) -> Executable:
        if executor is None or self.flavour.host:
            return self.executable
        from ..distributed.workers import Workers

        return Workers(executor, self.parcel, self.target)


class Build:
    """One recipe for one target. Its parts are set-up, path and, if there are Greeks, the pullback."""

    @within_stack()
    def __init__(self, simplified: Function, recipe: Recipe, target: Target, device: int) -> None:
        self.recipe = recipe
        host, own = Flavour(F64, recipe.strict, host=True), Flavour(recipe.real, recipe.strict, device=device)
        self.profile = target.profile(own)
        self.plan = plan = make_plan(simplified, recipe, self.profile)
        self.layout = layout = Layout(*filter(None, (plan.setup, plan.path, plan.pullback)))
        self.parts = [Part(plan.setup, target.host, host, layout), Part(plan.path, target, own, layout)]
        self.parts += [Part(plan.pullback, target.host, host, layout)] if plan.pullback else []
        self.capacities = {name: _FIRST_CAPACITY for name in layout.places if name.startswith(CAPACITY)}
        self.joined: dict[frozenset[str], Joined] = {}  # by the arguments that a sweep varies
        self.host_reads = {value.name for value in free_values(plan.setup.body)}
        self.stores = [buffer for buffer in local_buffers(plan.path.body) if buffer.name.endswith(STORED)]

    @property
    def kernels(self) -> list[Kernel]:
        return [part.kernel for part in self.parts]

    @lazy
    def executables(self) -> list[Executable]:
        return [part.executable for part in self.parts]

    def store_bytes(self, inputs: Inputs) -> int:
        return sum([inputs.length(store.length) * store.width * store.type.size for store in self.stores])

    def grow(self, error: PathFailed, inputs: Inputs) -> None:
        """Double the store that a path has filled."""
        assert error.check.fault
        if self.store_bytes(inputs) > _MOST_STORE_BYTES:
            problem = f"The Greeks of one path need more than {_MOST_STORE_BYTES >> 20} MB, even with checkpoints"
            raise NablaError(describe(problem, error.check.site, "Use fewer steps, or smaller local arrays."))
        name = error.check.fault.message
        self.capacities[name] = 2 * int(inputs.numbers[inputs.offset(name)])
