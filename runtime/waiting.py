"""Waits that Ctrl-C can end."""

from __future__ import annotations

import _thread
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import TypeVar

WAKING_SECONDS = 0.1
_FINALISER_SECONDS = 0.01

Done = TypeVar("Done")


def result_of(future: Future[Done]) -> Done:
    """On Windows, Python sees an interrupt only once a wait is over."""
    while not future.done():
        wait([future], WAKING_SECONDS)
    return future.result()


@contextmanager
def keeping_interrupts() -> Iterator[None]:
    """Python drops an interrupt that lands in a finaliser, where a GPU's library may wait. Here it comes again."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    outer = sys.unraisablehook

    def interrupt_again(dropped: sys.UnraisableHookArgs) -> None:
        if dropped.exc_type is KeyboardInterrupt:
            threading.Timer(_FINALISER_SECONDS, _thread.interrupt_main).start()
        else:
            outer(dropped)

    sys.unraisablehook = interrupt_again
    try:
        yield
    finally:
        sys.unraisablehook = outer
