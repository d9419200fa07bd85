"""What a target tells the passes about itself."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from .nodes import F32, F64, Type


@dataclass(frozen=True)
class Profile:
    # The ops that the target spells although they have an expansion, by name and first operand's type.
    native: Collection[tuple[str, Type]]
    # Tangents are carried through a loop if they take at most this many times an adjoint's multiplications.
    tangent_worth: float
    # The reverse pass computes an op again, and does not store it, if it costs no more than this.
    recompute_cost: int
    # Whether loops read their draws from a ring of recent blocks, or are unrolled to whole blocks.
    draw_ring: bool
    # The bytes of stored values that one path may use before the adjoint turns to checkpoints.
    store_budget: int
    # Whether a load of what was stored waits long enough to be worth starting early.
    slow_memory: bool = False
    expand_draws: bool = True
    # The running totals of a matrix product that a path keeps in registers. With 1, products stay as they are.
    block_totals: int = 1
    # Whether the paths of a warp add up their terms before they add them to a sum.
    warp_sums: bool = False
    # Without fp64, a work-group's sums are in fp32, and what must keep fp64 is emulated.
    fp64: bool = True
    # Whether what one stage writes can stay on the device for the next: see `Target.device_outputs`.
    keeps_outputs: bool = False
    # Whether it knows `Role.LANE_STATE`.
    lane_state: bool = False
    # Whether its compiler may be one that fuses clamps wrongly: see `part_clamps`.
    fuses_clamps: bool = False
    # Whether the device can itself do the host's part at most meetings: see `populations/attendant.py`.
    attends_meetings: bool = False

    @property
    def widest_real(self) -> Type:
        return F64 if self.fp64 else F32
