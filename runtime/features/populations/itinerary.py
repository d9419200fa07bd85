"""Guesses the pieces at which a flight's next launches will start, so that the host can queue their kernels.

The device checks each guess, and halts the queue at the first that is wrong. So a guess changes only the time.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

_FEWEST_GUESSED = 4  # launches, after a wrong guess


@dataclass
class Itinerary:
    """The launches of one flight, as far as they have run."""

    earlier: Itinerary | None  # of the kernel's last flight, for as long as this one does the same
    pieces: list[int] = field(default_factory=list)  # at which each started
    stops: set[int] = field(default_factory=set)  # the counts of launches after which the host had work to do
    following: dict[int, int] = field(default_factory=dict)  # the piece that has last come after each
    reach: int = _FEWEST_GUESSED  # how far it guesses without an earlier flight
    fits: int = 0  # the regressions that the device has solved, once it has ended

    def guesses(self, piece: int) -> Iterator[int]:
        """The pieces that are likely to come after the one that is next."""
        done = len(self.pieces)
        earlier = self.earlier
        if earlier and earlier.pieces[done : done + 1] == [piece]:
            for position in range(done + 1, len(earlier.pieces)):
                if position in earlier.stops:
                    return
                yield earlier.pieces[position]
            return
        self.earlier = None
        following = self.following | dict.fromkeys(self.pieces[-1:], piece)
        for _ in range(self.reach):
            if piece not in following:
                return
            piece = following[piece]
            yield piece

    def note(self, queued: Sequence[int], launches: int, is_stop: bool) -> None:
        """So many of the `queued` launches have run."""
        for piece in queued[:launches]:
            self.following |= dict.fromkeys(self.pieces[-1:], piece)
            self.pieces.append(piece)
        if is_stop:
            self.stops.add(len(self.pieces))
        if launches < len(queued):
            self.reach = _FEWEST_GUESSED
        elif launches > self.reach:
            self.reach *= 4
