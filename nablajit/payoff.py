"""`jit`, and the payoff that it returns."""

from __future__ import annotations

import functools
import os
import sys
import textwrap
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, cast, overload

import numpy as np

from .api.binding import Binder
from .api.call import Call
from .api.options import DEFAULTS, Options, path_number, with_options
from .api.result import results_of
from .api.specialisation import Specialiser, Weighing
from .errors import CompileError
from .frontend.builtins.intrinsics import PlainPath, is_on_path
from .frontend.inputs.classes import is_record_class
from .frontend.inputs.source import function_from_text, remember_source
from .passes.autodiff.weighting import WEIGHTS

if TYPE_CHECKING:
    from .bridges.crossing import Bridge
    from .inspection import Inspection
    from .validation import Report


class Payoff:
    """What `nabla.jit` returns: a function of one path, compiled to run on many.

    The `arguments` and `keywords` of its methods are the function's own inputs, and any options of `nabla.jit`.
    """

    __name__: str
    __wrapped__: Any
    _align: Callable[[dict[str, Any]], dict[str, Any]] | None = None  # puts a ready product's labels in one order
    _owner: tuple[Any, ...] = ()  # the object of a bound method

    def __init__(self, function: FunctionType, options: Options) -> None:
        functools.update_wrapper(self, function, updated=())
        self._options = options
        self._binder = Binder(function)
        self._specialiser = Specialiser(function, _dump)

    def __repr__(self) -> str:
        return f"<nablajit payoff {self.__name__}{self._binder.signature}>"

    def __deepcopy__(self, _: object) -> Payoff:
        return self  # as for a function

    def __get__(self, instance: object, cls: type | None = None) -> Payoff:
        """As an attribute of a class, a payoff is a method if its first parameter is `self` or `cls`."""
        is_method = next(iter(self._binder.template), None) in ("self", "cls")
        return self._bound_to(instance) if instance is not None and is_method and not self._owner else self

    def _bound_to(self, *owner: object) -> Payoff:
        other = object.__new__(Payoff)
        vars(other).update(vars(self), _owner=owner)
        return other

    def options(self, **options: Any) -> Payoff:
        """Return the same payoff with other defaults for its options. The two share what they compile."""
        other = Payoff(self.__wrapped__, with_options(self._options, options))
        other._specialiser = self._specialiser
        other._align = self._align
        other._owner = self._owner
        return other

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        """Run the paths, and return a `Result`: the mean of what the function returns, its Greeks and their errors.

        A function with several outputs, in a tuple, a dict or a record, gives `Results`.
        """
        if is_on_path():  # inside another payoff's replay
            return self.__wrapped__(*self._with_owner(arguments, keywords), **keywords)
        with Call(self._specialiser, *self._bind(arguments, keywords)) as call:
            return results_of(call.estimate(), call.traced.outputs)

    def sweep(self, table: Any = None, /, *arguments: Any, **keywords: Any) -> Any:
        """Value many scenarios or trades in one run. Every number of the result has their rows as its first axis.

        `table` is a DataFrame, or a dict of equally long columns. Each column replaces the input that it is named
        after, or a field such as `"market.spot"`. The rows run the same paths, which keeps a ladder smooth. With
        `independent=True` each has its own, so that the noise of a book averages out.
        """
        from .api.groups import in_row
        from .api.scenarios import Scenarios
        from .api.sweep import sweep

        scenarios = Scenarios(keywords.pop("scenarios", None) if table is None else table)
        independent = not self._binder.takes("independent") and keywords.pop("independent", False)
        if not isinstance(independent, bool | np.bool_):
            raise TypeError(f"independent must be True or False, not {independent!r}")
        arguments = self._with_owner(arguments, keywords)
        by_keyword = list(self._binder.signature.parameters)[len(arguments) :]
        swept = {name: scenarios.entry(name, 0) for name in by_keyword if name in scenarios.columns}
        try:
            base, options = self._bound_to()._bind(arguments, keywords | swept)
        except TypeError:  # a misspelt column leaves an input missing
            scenarios.locate({**self._binder.template, **dict(zip(self._binder.template, arguments)), **keywords})
            raise
        scenarios.locate(base)
        with in_row(0):
            first = scenarios.arguments(base, 0)
        call = Call(self._specialiser, first, options)
        if scenarios.drop_unused_labels(call.traced):
            call = Call(self._specialiser, scenarios.arguments(base, 0), options, runs=call.runs)
            call.labelled_arguments = first
        call.rows = scenarios.count
        with call:
            return results_of(sweep(call, base, scenarios, bool(independent)), call.traced.outputs)

    def sample(self, /, *arguments: Any, **keywords: Any) -> Any:
        """Return the value of every path: a NumPy array for each output, with the paths on its first axis."""
        from .api.samples import sample_values

        with Call(self._specialiser, *self._bind(arguments, keywords)) as call:
            return sample_values(call)

    def sample_greeks(self, /, *arguments: Any, **keywords: Any) -> tuple[Any, Any]:
        """Return `(values, greeks)`: what `sample` gives, and every path's derivatives.

        `greeks[name]` has the paths on its first axis, and its mean over them is the Greek of the same call. Use the
        option `greeks=` to name the inputs that you need.
        """
        from .api.samples import sample_greeks

        with Call(self._specialiser, *self._bind(arguments, keywords)) as call:
            return sample_greeks(call)

    def vjp(self, weights: Any = None, /, *arguments: Any, **keywords: Any) -> Any:
        """Return the `Result` of `sum(weights * outputs)`, whose Greeks cost about as much as those of one output.

        `weights` has the structure and shapes of the outputs. The name is short for vector-Jacobian product.
        """
        from .api.weights import flat_weights

        if weights is None and "weights" not in self._binder.template:
            weights = keywords.pop("weights", None)
        plain = Call(self._specialiser, *self._bind(arguments, keywords))
        weighted = {**plain.arguments, WEIGHTS: flat_weights(weights, plain.traced.outputs)}
        with Call(Weighing(self._specialiser), weighted, plain.options, runs=plain.runs) as call:
            return results_of(call.estimate(), call.traced.outputs)

    def to_jax(self, **options: Any) -> Callable[..., Any]:
        """Return a function that gives the payoff's mean as a JAX array. It works under `jax.grad`, `jit` and `vmap`.

        It takes the payoff's arguments and `seed=`, and runs with these `options`.
        """
        from .bridges.with_jax import jax_function

        return self._bridged(jax_function, options)

    def to_torch(self, **options: Any) -> Callable[..., Any]:
        """Return a function that gives the payoff's mean as a PyTorch tensor, on which `.backward()` works.

        It takes the payoff's arguments and `seed=`, and runs with these `options`.
        """
        from .bridges.with_torch import torch_function

        return self._bridged(torch_function, options)

    def _bridged(self, make: Callable[[Bridge], Callable[..., Any]], options: dict[str, Any]) -> Callable[..., Any]:
        from .bridges.crossing import Bridge

        function = make(Bridge(self._specialiser, self.options(**options)._bind, self._binder, options))
        function.__name__ = function.__qualname__ = self.__name__
        function.__doc__ = self.__doc__
        return function

    def replay(self, /, *arguments: Any, **keywords: Any) -> Any:
        """Run one path as plain Python, and return its value. Choose it with `path=`, which by default is the first.

        It has the draws that it has in a call with the same options, and `print` and `breakpoint()` work.
        """
        path = None if "path" in self._binder.signature.parameters else keywords.pop("path", None)
        bound, options = self._bind(arguments, keywords)
        path = options["first_path"] if path is None else path_number("path", path)
        try:  # the trace says which numbers are integers
            call = Call(self._specialiser, bound, options, replaying=True)
        except (CompileError, TypeError, ValueError):
            if options["sampler"] == "sobol":
                raise
            from .api.replay import replay

            return replay(self.__wrapped__, bound, None, PlainPath(options["seed"], path))
        with call:
            return call.replay(path)

    def inspect(self, /, *arguments: Any, **keywords: Any) -> Inspection:
        """Return an `Inspection` of what these arguments and options compile to. The target's device need not exist."""
        from .inspection import inspect_call

        with Call(self._specialiser, *self._bind(arguments, keywords)) as call:
            return inspect_call(call)

    def validate(self, /, *arguments: Any, **keywords: Any) -> Report:
        """Check the payoff with these arguments, and return a `Report`.

        Every usable target is compared with the reference interpreter, that with plain Python, and every Greek with a
        bump of its input.
        """
        from .validation import validate

        return validate(Call(self._specialiser, *self._bind(arguments, keywords)))

    def _with_owner(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
        if not self._owner or self._binder.has_own_object(self._owner[0], arguments, keywords):
            return arguments
        return (*self._owner, *arguments)

    def _bind(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[dict[str, Any], Options]:
        """The payoff's arguments by name, and the options."""
        if self.__wrapped__.__defaults__ is not self._binder.defaults:
            self._binder = Binder(self.__wrapped__)
        bound, options = self._binder.bind(
            self._with_owner(arguments, keywords) if self._owner else arguments, keywords
        )
        if self._align:
            bound = self._align(bound)
        return bound, with_options(self._options, options) if options else self._options


def _dump(*compilation: Any) -> None:
    if folder := os.environ.get("NABLAJIT_DUMP"):
        from .inspection.dump import dump

        dump(folder, *compilation)


@overload
def jit(function: Callable[..., Any] | str, /, **options: Any) -> Payoff: ...
@overload
def jit(**options: Any) -> Callable[[Callable[..., Any]], Payoff]: ...
def jit(function: Callable[..., Any] | str | None = None, /, **options: Any) -> Any:
    """Turn a function that simulates one path into a `Payoff`, which gives the mean over many paths with its Greeks.

    Use it as `@nabla.jit`, or with options, as `@nabla.jit(target="cuda")`. Nothing is compiled until the first call.
    `function` may also be a method, a callable object, or a source text, whose last function is taken.

    The `options` can be given here, to `Payoff.options`, or to a call. Each of those overrides the one before.

    Options:
        paths: How many paths to run. By default, 1,000,000.
        tolerance: Run until the value's standard error is at most this, in the value's own units. `paths` is then the
            most to run, by default 10^10.
        seed: A whole number that chooses the random draws. By default, 0.
        first_path: The number of the first path, so that a run can carry on from another. By default, 0.
        sampler: `"philox"`, the default, for pseudo-random draws, or `"sobol"` for scrambled Sobol points.
        greeks: `True`, the default, for every Greek; `False` for none; or a list of inputs, as `["market.vol"]`.
        gammas: A list of inputs. Every Greek is differentiated once more with respect to each.
        pathwise: `True` leaves out of the Greeks what jumps contribute, such as those of digitals and barriers.
        population: How many paths `nabla.mean`, `quantile` and `expect` take together. By default, a sixteenth of
            `paths`, up to 65,536.
        target: Where to run, such as `"cuda"` or `"opencl:1"`. `"auto"` picks a GPU if there is one. By default,
            `$NABLAJIT_TARGET`, or else `"cpu-jit"`.
        precision: `"fp64"`, the default, or `"fp32"` for single precision along each path.
        strict: `True` forbids fused multiply-adds and hardware approximations, for reproducible results.
        mode: How loops are differentiated: `"adjoint"`, `"tangent"`, or by default `"auto"`. Results agree to rounding.
        threads: How many threads `"cpu-jit"` uses. By default, one for each usable core.
        executor: A Dask `Client` or a `concurrent.futures.Executor` to spread the paths over.
        progress: Whether to show a progress bar. `"auto"`, the default, shows one on a terminal or in a notebook after
            two seconds.
    """
    settings = with_options(DEFAULTS, options)
    if function is None:
        return functools.partial(jit, **options)
    if isinstance(function, str):
        function = function_from_text(textwrap.dedent(function), sys._getframe(1).f_globals)
    if isinstance(function, Payoff):
        return function.options(**options)
    function = getattr(function, "py_func", function)  # a numba function
    if callable(function) and is_record_class(type(function)):
        function = cast("Any", function).__call__
        if isinstance(function, Payoff):
            return function.options(**options)
    if isinstance(function, MethodType) and isinstance(function.__func__, FunctionType | Payoff):
        return jit(function.__func__, **options)._bound_to(function.__self__)
    if not isinstance(function, FunctionType):
        raise TypeError(
            f"nabla.jit takes a Python function, method or callable object, or a source text, not {function!r}. "
            "Wrap it in a `def`."
        )
    remember_source(function)
    return Payoff(function, settings)
