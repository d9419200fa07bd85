"""Compiled kernels on disk, keyed by all that their compiler consumed. Any entry can be deleted at any time.

An entry is a digest of its key and its code, then the code.
"""

from __future__ import annotations

import hashlib
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_DIGEST_BYTES = 32
_MOST_BYTES, _LEAST_ENTRY_BYTES = 1 << 28, 1 << 16  # the second bounds their number


def cache_directory() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "nablajit")
    return Path(os.environ.get("NABLAJIT_CACHE_DIR") or usual)


def entries() -> list[Path]:
    """With any draft that a killed process has left."""
    return list(cache_directory().glob("*.kernel"))


def cached(compile: Callable[[], bytes], *consumed: object) -> bytes:
    """What `compile` returns. A damaged entry is a miss, and a disk that cannot be written is no error."""
    key = hashlib.sha256(repr(consumed).encode()).digest()
    entry = cache_directory() / f"{key.hex()}.kernel"
    with suppress(OSError), entry.open("rb") as file:
        stored = file.read() if _is_private(os.fstat(file.fileno())) else b""
        if hashlib.sha256(key + stored[_DIGEST_BYTES:]).digest() == stored[:_DIGEST_BYTES]:
            with suppress(OSError):
                os.utime(entry)
            return stored[_DIGEST_BYTES:]
    binary = compile()
    with suppress(OSError):
        _write(entry, hashlib.sha256(key + binary).digest() + binary)
        _prune()
    return binary


def _is_private(facts: os.stat_result) -> bool:
    """An entry is code that will run, so one that another user could have written does not count."""
    return os.name != "posix" or (facts.st_uid == os.geteuid() and not facts.st_mode & 0o022)


def _write(entry: Path, data: bytes) -> None:
    entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(entry.suffix, "draft", entry.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
        os.replace(draft, entry)
    finally:
        Path(draft).unlink(missing_ok=True)


def _prune() -> None:
    """Keep those most recently used."""
    found, room = [], _MOST_BYTES
    for entry in entries():
        with suppress(FileNotFoundError):  # another process is pruning too
            facts = entry.stat()
            found.append((facts.st_mtime_ns, max(facts.st_size, _LEAST_ENTRY_BYTES), entry))
    for _, size, entry in sorted(found, reverse=True):
        if (room := room - size) < 0:
            entry.unlink(missing_ok=True)
