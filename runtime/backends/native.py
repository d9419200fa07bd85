"""LLVM text to a callable function for this machine's CPU."""

from __future__ import annotations

import ctypes
import os
import re
from functools import cache
from itertools import count
from typing import Any

from ..cache import cached

_SIGNATURE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)  # releases the GIL
_libraries = count()


@cache
def _llvm() -> Any:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    binding.initialize_native_asmparser()
    return binding


@cache
def _lock() -> Any:
    """llvmlite's own lock, which the garbage collector also takes to free a kernel, in whatever thread."""
    lock = _llvm().ffi.lib._lock._lock
    if hasattr(os, "register_at_fork"):  # a child must not inherit a compiler that another thread is in the middle of
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


@cache
def host_cpu() -> tuple[str, str]:
    """The CPU's name and features, as LLVM spells them."""
    return _llvm().get_host_cpu_name(), _llvm().get_host_cpu_features().flatten()


def llvm_version() -> str:
    return "LLVM " + ".".join(map(str, _llvm().llvm_version_info))


@cache
def _machine(level: int) -> Any:
    name, features = host_cpu()
    target = _llvm().Target.from_triple(_llvm().get_process_triple())
    return target.create_target_machine(name, features, level, reloc="pic", codemodel="small")


@cache
def _linker() -> Any:
    # JITLink keeps a kernel's code and constants together. The default linker may put them too far apart, and abort.
    return _llvm().create_lljit_compiler(use_jit_link=True)


def _parse(source: str) -> Any:
    module = _llvm().parse_assembly(source, _llvm().create_context())
    module.triple = _llvm().get_process_triple()
    module.data_layout = str(_machine(2).target_data)
    module.verify()
    return module


def assembly(source: str) -> str:
    with _lock():
        _machine(2).set_asm_verbosity(True)
        text = str(_machine(2).emit_assembly(_parse(source)))
    return re.sub(r"^\s*#(NO_)?APP\n", "", text, flags=re.MULTILINE)  # around the empty inline assembly


class NativeFunction:
    """The `kernel` of an LLVM module. Its code is freed with this object.

    The IR's own passes have optimised it, so only LLVM's code generator runs, at the given level.
    """

    def __init__(self, source: str, level: int) -> None:
        llvm = _llvm()
        with _lock():
            binary = cached(
                lambda: _machine(level).emit_object(_parse(source)), source, level, llvm_version(), host_cpu()
            )
            builder = llvm.JITLibraryBuilder().add_object_img(binary).add_current_process().export_symbol("kernel")
            self.library = builder.link(_linker(), f"kernel{next(_libraries)}")
        self.call = _SIGNATURE(self.library["kernel"])
