"""Fills the logs of some populations: it launches their paths from meeting to meeting."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from traceback import clear_frames

import numpy as np

from ....ir.nodes import BATCHES, Space
from ...backends.tiles import Runner
from ...compiling.build import Part
from .attendant import Attendant
from .host import Host, Meeting
from .manifest import Logs, Manifest
from .pieces import END
from .resuming import Shared
from .state import HALF_BITS
from .terms import TERMS

_FEWEST_FOR_OWN_KERNELS = 1 << 17  # paths. Fewer do not fill a GPU.
_MOST_OWN_KERNELS = 16  # each takes a second or so to compile


class Flight(Manifest):
    def run(self, parts: Sequence[Part]) -> Logs:
        """`parts` are the kernel and its set-up."""
        self.compile_pieces(parts[0])
        try:
            return self.fly(Host(self, *parts))
        except BaseException as error:
            clear_frames(error.__traceback__)  # they hold the device's memory, which the next try needs
            raise

    def compile_pieces(self, kernel: Part) -> None:
        """In a kernel of its own, a light piece needs few registers, and so many more of its paths run at once."""
        is_worth_it = self.paths >= _FEWEST_FOR_OWN_KERNELS and len(self.starts) <= _MOST_OWN_KERNELS
        if is_worth_it and kernel.target.profile(kernel.options).attends_meetings:
            assert isinstance(kernel.executable, Runner)
            kernel.executable.compile_pieces(self.starts)

    @np.errstate(all="ignore")
    def fly(self, host: Host) -> Logs:
        for meeting in Attendant(host).meetings() if host.profile.attends_meetings else self.every_meeting(host):
            host.attend(meeting)
        return host.finish()

    def every_meeting(self, host: Host) -> Iterator[Meeting]:
        sums = np.zeros((host.inputs.sizes[Space.SUM], BATCHES))
        first_term = host.inputs.offset(TERMS)
        report, terms = sums[:first_term, 0], sums[first_term:]
        piece = 0
        while not (self.stopping and self.stopping.is_set()):
            # Each slot is summed, fetched and cleared, which for a short piece is most of the work.
            needed = sums[: first_term + max(host.pools[number].terms for number in self.ahead[piece])]
            host.kernel.executable(host.launch_of(needed, piece))
            shared = (report[::2] * (1 << HALF_BITS) + report[1::2]).astype(np.intp)
            piece = shared.item(Shared.PIECE)
            if piece == END:
                return
            yield Meeting(shared, terms)
            sums[: first_term + host.pools[shared[Shared.POOL]].terms] = 0
