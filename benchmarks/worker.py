"""Calls functions in a process of their own, which can be pinned, given an empty cache, timed out or lost alone."""

import importlib
import json
import os
import select
import subprocess
import sys
import tempfile
import traceback
from contextlib import suppress

CACHES = ("NABLAJIT_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH", "DRJIT_CACHE_DIR", "XDG_CACHE_HOME")


class WorkerError(Exception):
    pass


class Worker:
    def __init__(self, core: int | None = None, **environment: str) -> None:
        self.cache = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.process = subprocess.Popen(
            [sys.executable, __file__, *([] if core is None else [str(core)])],
            env={**os.environ, **dict.fromkeys(CACHES, self.cache.name), **environment},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def call(self, function: str, *arguments, limit: float = 120, quiet: bool = False):
        """Call "module.function", and wait for `limit` seconds at most. Arguments and result travel as JSON."""
        with suppress(BrokenPipeError):
            print(json.dumps([function, arguments, quiet]), file=self.process.stdin, flush=True)
        if not select.select([self.process.stdout], [], [], limit)[0]:
            self.process.kill()
            raise WorkerError(f"{function} took more than {limit:g} s")
        if not (line := self.process.stdout.readline()):
            raise WorkerError(f"its process ended with status {self.process.wait()} in {function}")
        result, error = json.loads(line)
        if error:
            raise WorkerError(error)
        return result

    def close(self) -> None:
        self.process.kill()  # drivers can be slow to shut down, and have nothing to save
        with suppress(BrokenPipeError):
            self.process.stdin.close()
        self.process.stdout.close()
        self.process.wait()
        self.cache.cleanup()

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_) -> None:
        self.close()


def call_once(function: str, *arguments, **environment: str):
    with Worker(**environment) as worker:
        return worker.call(function, *arguments)


def serve() -> None:
    if sys.argv[1:]:  # before any library sizes its thread pool
        os.sched_setaffinity(0, {int(sys.argv[1])})
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what a driver prints must not pass for a reply
    for line in sys.stdin:
        function, arguments, quiet = json.loads(line)
        module, name = function.split(".")
        try:
            reply = getattr(importlib.import_module(module), name)(*arguments), None
        except Exception as error:
            if not quiet:
                traceback.print_exc()
            reply = None, f"{type(error).__name__}: {error}".splitlines()[0]
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    serve()
