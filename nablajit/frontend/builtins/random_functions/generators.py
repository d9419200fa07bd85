"""Recognises the random functions of NumPy, SciPy and Python, and finds what stands in for each on a path.

A generator is only a token: its class has the methods, and its state is neither read nor moved.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from functools import lru_cache, partial
from types import FunctionType
from typing import Any, NoReturn

from ... import calls
from ...inputs.reads import Read, Reads
from ...one_path.notes import note_draw
from ...trace import refuse, trace
from ...values.objects import Intrinsic, Record
from ..registry import find, finder, reader, register
from .primitives import unsupported

_STYLES = {"np.random": "numpy_style", "random": "python_style", "scipy.stats": "scipy_style"}
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
_MAKERS = ("default_rng", "Generator", "RandomState", "SeedSequence", "Random", "SystemRandom", *_BIT_GENERATORS)
_SEEDERS = ("seed", "set_state", "setstate", "set_bit_generator")
_SEEDING = (
    "A payoff cannot seed a generator: its draws come from the seed of the call",
    "Leave the seeding out, or seed with None. Give seed=... to nabla.jit, to .options() or to the call instead.",
)
_SUBCLASS = (
    "A payoff cannot follow a generator of a class of your own",
    "Use one of NumPy's or Python's, or nabla.normal() and nabla.uniform().",
)
_BUILD_IT = "Build the draw from others, as by inverting its distribution function at nabla.uniform()."
# The special methods into which a replay can follow a payoff. Python itself calls the others, past its hooks.
_FOLLOWED = ("__init__", "__post_init__", "__attrs_post_init__", "__call__")


def _library_of_module(module: object) -> str | None:
    if module in ("random", "_random"):
        return "random"
    return "np.random" if isinstance(module, str) and f"{module}.".startswith("numpy.random.") else None


def _library_of(function: Any) -> str | None:
    """The library to which a function, a class or a method belongs, if it is one of random numbers."""
    if not callable(function) or not hasattr(function, "__name__"):
        return None
    holder = getattr(function, "__objclass__", None) or type(getattr(function, "__self__", None))
    if function.__name__ == "rvs" and any(each.__module__.startswith("scipy.stats.") for each in holder.__mro__):
        return "scipy.stats"
    modules = (getattr(function, "__module__", None), *(each.__module__ for each in holder.__mro__))
    return next(filter(None, map(_library_of_module, modules)), None)


def _is_generator(thing: object) -> bool:
    cls = thing.cls.read.target if isinstance(thing, Record) and thing.cls else type(thing)
    return cls.__name__ in _MAKERS and bool(_library_of_module(cls.__module__))


def _is_foreign(cls: type) -> bool:
    """Whether it derives from a library's generator, and so may draw in a way of its own."""
    own, *bases = (_library_of_module(each.__module__) for each in cls.__mro__)
    return not own and any(bases)


def _without_generator(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    return arguments[1:] if arguments and _is_generator(arguments[0]) else arguments


def require_unseeded(*seeds: Any, stop: Callable[[str, str], NoReturn] = unsupported) -> None:
    if any(each is not None and not _is_generator(each) for each in seeds):
        stop(*_SEEDING)


register(require_unseeded)(lambda seed: require_unseeded(seed, stop=refuse))


def _refused(reason: tuple[str, str], /, *_: Any, **__: Any) -> NoReturn:
    unsupported(*reason)


register(_refused)(lambda reason, /, *_, **__: refuse(*reason))


def _drawing_function(library: str, name: str) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """A stand-in, and its first arguments."""
    module = importlib.import_module(f"{__package__}.{_STYLES[library]}")  # few payoffs need these
    found = None if name.startswith("_") else vars(module).get(name)
    if isinstance(found, FunctionType) and found.__module__ == module.__name__:
        return found, ()
    method = ".rvs" if library == "scipy.stats" else ""
    return _refused, ((f"{library}.{name}{method}() cannot be used in a payoff", _BUILD_IT),)


def _stand_in_for(function: Any, library: str) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    owner = getattr(function, "__self__", None)
    if library == "scipy.stats":
        family = type(getattr(owner, "dist", owner))
        is_scipys = family.__module__.startswith("scipy.stats.")
        return _drawing_function(library, family.__name__.removesuffix("_gen") if is_scipys else "rv_continuous")
    return (_refused, (_SUBCLASS,)) if _is_foreign(type(owner)) else _drawing_function(library, function.__name__)


def stand_in(function: Any) -> Callable[..., Any] | None:
    """What plain Python calls on a path in place of a library's random function. None if this is not one."""
    library = _library_of(function)
    if library is None:
        return None
    if function.__name__ in (*_MAKERS, *_SEEDERS):
        return partial(_make, function)
    owner: Any = getattr(function, "__self__", None)
    if type(owner).__name__ == "multivariate_normal_frozen":
        return partial(_drawing_function(library, "multivariate_normal")[0], owner.mean, owner.cov)
    found, first = _stand_in_for(function, library)
    if hasattr(owner, "kwds"):  # a frozen distribution
        frozen = partial(found, *first, *owner.args, **owner.kwds)
        return lambda size=None, random_state=None: frozen(size=size, random_state=random_state)
    return lambda *arguments, **keywords: found(*first, *_without_generator(arguments), **keywords)


@finder
def _find(function: Any) -> Intrinsic | None:
    library = _library_of(function)
    if library is None or type(getattr(function, "__self__", None)).__name__.endswith("_frozen"):
        return None
    if function.__name__ in (*_MAKERS, *_SEEDERS):
        return Intrinsic(function.__name__, partial(_make_token, function), function)
    return Intrinsic(function.__name__, _builder(*_stand_in_for(function, library)), function)


@lru_cache(maxsize=256)
def _builder(function: Callable[..., Any], first: tuple[Any, ...]) -> Callable[..., Any]:
    """What traces a call of a stand-in."""
    intrinsic = find(function)
    trace_call = intrinsic.build if intrinsic else partial(calls.call_library, function)

    def build(*arguments: Any, **keywords: Any) -> Any:
        _note_library_call()
        # Its own tests only find a value. Where that is discrete, `poisson_count` gives the Greeks its jumps.
        with trace().deciding_continuously():
            drawn = trace_call(*first, *_without_generator(arguments), **keywords)
        note_draw(drawn)
        return drawn

    return build


def build_rvs(family: str, /, *arguments: Any, **keywords: Any) -> Any:
    """Trace the `rvs` of one of SciPy's distributions, by its name there."""
    return _builder(*_drawing_function("scipy.stats", family))(*arguments, **keywords)


def _note_library_call() -> None:
    """Record that a replay must redirect the payoff's calls, and refuse one that it could not reach."""
    calls.fixed_read(stand_in)
    site = trace().site
    for name in (each.function for each in (site.chain() if site else ())):
        if name.startswith("__") and name.endswith("__") and name not in _FOLLOWED:
            refuse(
                f"A library's random numbers cannot be drawn inside `{name}`, where a replay could not repeat them",
                "Draw in an ordinary method, or use nabla.normal() and nabla.uniform().",
            )


def calls_libraries(reads: Reads) -> bool:
    """Whether the trace that made these reads called a library's random function."""
    return any(name is stand_in for _, _, name in reads.made)  # type: ignore[has-type, misc]


def _make(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    require_unseeded(*arguments, *keywords.values())
    return function(*arguments, **keywords) if function.__name__ in _MAKERS else None


def _make_token(function: Any, /, *arguments: Any, **keywords: Any) -> Record | None:
    _note_library_call()
    require_unseeded(*arguments, *keywords.values(), stop=refuse)
    if function.__name__ in _SEEDERS:
        return None
    return calls.library_record(function if isinstance(function, type) else type(function()))


@reader("numpy:Generator", "numpy:RandomState", "numpy:BitGenerator", "random:Random")
def _read_generator(read: Read) -> Record:
    if _is_foreign(type(read.target)):
        refuse(*_SUBCLASS)
    return calls.library_record(type(read.target))
