"""How many paths a GPU is given at a time. Windows resets one that has been busy with a launch for 2 s."""

from __future__ import annotations

import math
from collections import defaultdict
from functools import partial
from weakref import WeakKeyDictionary

from ...ir.nodes import INT, Buffer, Space
from ...targets.layout import Kernel
from ..launch import Inputs

LAUNCH_SECONDS = 0.1  # short enough for a display's watchdog, and for Ctrl-C
_MOST_GROWTH = 16  # from one launch to the next, since a sweep's later rows may have longer paths
_EXTRA_LAUNCHES = 2.5  # where even the smallest launch is slow, one may take longer by so many of those
_MOST_EXTRA_SECONDS = 0.5
_MOST_PACES = 1024


class Pace:
    """What the launches of one kernel have shown of its speed. It starts with the fewest tiles, and grows."""

    def __init__(self, fewest_tiles: int) -> None:
        self.fewest_tiles = fewest_tiles  # so few all run at once, and fewer would be no quicker
        self.paths = 0.0  # of the next launch
        self.least_seconds = 0.0  # that any launch takes

    def tiles(self, tile_paths: float) -> int:
        return max(int(self.paths / tile_paths), self.fewest_tiles)

    def learn(self, tiles: int, paths: float, seconds: float, is_exact: bool = True) -> None:
        """Note a launch. If its time is not exact, it took at most that."""
        is_least = tiles <= self.fewest_tiles and is_exact
        self.least_seconds = seconds if is_least else min(self.least_seconds, seconds)
        # Where even the fewest tiles take long, more take no longer until they fill the device. A launch
        # then fills it a few times over, so that its last tiles, which leave it partly idle, matter less.
        aim = max(LAUNCH_SECONDS, self.least_seconds + min(_EXTRA_LAUNCHES * self.least_seconds, _MOST_EXTRA_SECONDS))
        fitting = min(paths * aim / max(seconds, 1e-9), max(self.paths, _MOST_GROWTH * paths))
        # The remainder of a run leaves much of the device idle, so it shows little unless it is slow.
        is_remainder = 2 * paths < self.paths
        is_slow = seconds > min(aim, max(4 * self.least_seconds, aim / 10))
        is_telling = is_slow or not is_remainder
        self.paths = fitting if is_exact and is_telling else max(self.paths, fitting)


class Paces:
    """A kernel's pace for each size of its integer inputs, to a factor of two, since those set the length of a path."""

    def __init__(self, kernel: Kernel, fewest_tiles: int) -> None:
        integers = [each for each in kernel.function.parameters if each.type is INT and kernel.has_loops]
        self.scalars = [kernel.layout.places[each.name].position for each in integers if not isinstance(each, Buffer)]
        self.arrays = [each for each in integers if isinstance(each, Buffer) and each.space is Space.INPUT]
        self.fewest_tiles = fewest_tiles
        self.known: dict[tuple[int, ...], defaultdict[int, Pace]] = {}
        self.in_use: WeakKeyDictionary[Inputs, defaultdict[int, Pace]] = WeakKeyDictionary()

    def of(self, inputs: Inputs) -> defaultdict[int, Pace]:
        """By `Launch.piece`. The launches of a flight share their inputs, which are looked at once."""
        if inputs not in self.in_use:
            sizes = [inputs.numbers.item(position) for position in self.scalars]
            sizes += [inputs.numbers[inputs.span(each)].max(initial=0) for each in self.arrays]
            if len(self.known) >= _MOST_PACES:
                self.known.clear()
            key = tuple(math.frexp(each)[1] for each in sizes)
            self.in_use[inputs] = self.known.setdefault(key, defaultdict(partial(Pace, self.fewest_tiles)))
        return self.in_use[inputs]
