"""Compiled kernels on disk, keyed by all that their compiler consumed. Any entry can be deleted at any time."""

from __future__ import annotations

import hashlib
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_DIGEST_BYTES = 32


def cache_directory() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "nablajit")
    return Path(os.environ.get("NABLAJIT_CACHE_DIR") or usual)


def entries() -> list[Path]:
    return list(cache_directory().glob("*.kernel"))


def cached(compile: Callable[[], bytes], *consumed: object) -> bytes:
    """What `compile` returns. A damaged entry is a miss, and a disk that cannot be written is no error."""
    key = hashlib.sha256(repr(consumed).encode()).digest()
    entry = cache_directory() / f"{key.hex()}.kernel"
    with suppress(OSError):
        stored = entry.read_bytes()
        if hashlib.sha256(key + stored[_DIGEST_BYTES:]).digest() == stored[:_DIGEST_BYTES]:
            return stored[_DIGEST_BYTES:]
    binary = compile()
    with suppress(OSError):
        entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=entry.parent) as folder:
            draft = Path(folder, "draft")
            draft.write_bytes(hashlib.sha256(key + binary).digest() + binary)
            draft.replace(entry)
    return binary
