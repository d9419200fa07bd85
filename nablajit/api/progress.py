"""The progress bar of a long call."""

from __future__ import annotations

import sys
import time
from typing import Any

_DELAY_SECONDS = 2


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


class Progress:
    """Shows once the paths have run for a while, on a terminal or in a notebook; or `always`, and at once."""

    def __init__(self, name: str, always: bool) -> None:
        self.name = name
        self.always = always
        self.started = 0.0
        self.bar: Any = None
        self.runs = 1
        self.last = (0, 0)

    def __call__(self, done: int, paths: int) -> None:
        self.started = self.started or time.monotonic()
        restarted = self.last[1] > 0 and (paths != self.last[1] or done < self.last[0])
        self.runs = self.runs + restarted
        self.last = (done, paths)
        if self.bar is None:
            if not self.always and (time.monotonic() - self.started < _DELAY_SECONDS or not _is_watched()):
                return
            from tqdm import tqdm

            self.bar = tqdm(desc=self.name, total=paths, initial=done, unit=" paths", unit_scale=True, leave=False)
        if restarted:  # as for gammas
            self.bar.set_description(f"{self.name}, run {self.runs}", refresh=False)
            self.bar.reset(paths)
        self.bar.update(done - self.bar.n)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
