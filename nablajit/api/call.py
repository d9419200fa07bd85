"""One call of a payoff, from its arguments and options to its numbers."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import DeviceError, warn
from ..frontend.builtins.intrinsics import PlainPath
from ..frontend.inputs.structure import Resident, integer_names
from ..runtime.engine.diagnosis import explain
from ..runtime.engine.program import Failure, Job
from ..runtime.launch import on_host
from .arguments import Container, Input, dotted, greek_inputs, leaves, require_known_names
from .derivatives import Derivatives, is_judged_at_once
from .gammas import Gammas
from .options import DEFAULT_PATHS, device_of
from .progress import Progress
from .result import Run
from .specialisation import Compiled

if TYPE_CHECKING:
    from ..payoff import Payoff

_NUMBERS = frozenset((float, int, np.float64, np.int64))
_FEWEST_WATCHED_PATHS = 1024  # a smaller call may be timed in microseconds


class Call:
    """As a context, it closes its progress bar, and turns a failed path into the exception that the user sees."""

    progress: Callable[[int, int], None] | None = None
    rows = 1  # of the sweep that it heads

    def __init__(
        self, payoff: Payoff, arguments: dict[str, Any], options: Mapping[str, Any], replaying: bool = False
    ) -> None:
        self.payoff, self.arguments, self.options = payoff, arguments, options
        self.specialisation, self.parameters = payoff._specialise(arguments, options["mode"] == "tangent", replaying)
        self.traced = self.specialisation.traced

    def __enter__(self) -> Call:
        wanted, paths = self.options["progress"], self.rows * (self.options["paths"] or DEFAULT_PATHS)
        if wanted is True or (wanted and paths >= _FEWEST_WATCHED_PATHS):
            self.progress = Progress(self.payoff.__name__, wanted is True)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(self.progress, Progress):
            self.progress.close()
        if isinstance(error, Failure):
            raise self.explained(error) from None
        if isinstance(error, MemoryError):
            raise DeviceError(f"The host ran out of memory. {error}") from error

    def with_options(self, **options: Any) -> Call:
        other = copy.copy(self)
        other.options = {**self.options, **options}
        return other

    def require_known_greeks(self) -> None:
        for option in ("greeks", "gammas"):
            if isinstance(self.options[option], tuple):
                require_known_names(option, self.options[option], self.arguments, self.integers, self.traced.inputs)
        if self.options["gammas"] and not self.options["greeks"]:
            raise ValueError("gammas are derivatives of the Greeks, so they cannot go with greeks=False")

    @property
    def integers(self) -> frozenset[str]:
        return integer_names(self.payoff.__wrapped__)

    def selected(self, option: str) -> dict[Any, Input | Container | None]:
        """The structure of the inputs that "greeks" or "gammas" chooses."""
        names = self.options[option]
        return greek_inputs(self.arguments, self.integers, self.traced.inputs, names) if names else {}

    def greek_inputs(self, compiled: Compiled) -> tuple[dict[Any, Input | Container | None], list[Input]]:
        """The structure of the inputs that have Greeks, and its leaves. For plain numbers it is always the same."""
        plain = _NUMBERS.issuperset(map(type, self.arguments.values()))
        if plain and compiled.plain_inputs and not self.options["gammas"]:
            return compiled.plain_inputs
        self.require_known_greeks()
        inputs = self.selected("greeks")
        found = inputs, list(leaves(inputs))
        if plain:
            compiled.plain_inputs = found
        return found

    def run(self, warn: Callable[[str], None] = warn) -> Run:
        compiled, job = self.compiled(), self.job(once_if_certain=True)
        (inputs, sources), twice = self.greek_inputs(compiled), self.selected("gammas")
        estimate = compiled.total([job])
        (totals,), per_path = estimate.totals, compiled.program.recipe.per_path
        errors, seconds, warnings = totals.errors, estimate.seconds, estimate.warnings
        derivatives = Derivatives(totals, per_path, self.is_certain, sources)
        if twice:
            gammas = Gammas(compiled, self.specialisation.survey_of_values(compiled), job, estimate)
            for by in leaves(twice):
                try:
                    derivatives.known |= {
                        (by.path, each.path): pair for each, pair in zip(sources, gammas.by(by, sources))
                    }
                except Failure as failure:
                    error = self.explained(failure)
                    error.add_note(f"This came up when gammas moved `{dotted(by.path)}` by a small step.")
                    raise error from None
            seconds, warnings = seconds + gammas.seconds, [*warnings, *gammas.warnings]
        if is_judged_at_once(job.paths):
            warnings, derivatives.doubts = [*warnings, *derivatives.judged()], []
        for warning in dict.fromkeys(warnings) if warnings else ():
            warn(warning)
        errors, precision = np.zeros_like(errors) if derivatives.certain else errors, self.options["precision"]
        kept = derivatives.settled() if derivatives.is_large else derivatives
        return Run(job.paths, job.seed, compiled.device, precision, seconds, totals.values, errors, inputs, twice, kept)

    def compiled(self, sampling: bool = False) -> Compiled:
        residents = {name: given.location for name, given in self.parameters.items() if type(given) is Resident}
        return self.specialisation.compiled(self.options, *device_of(self.options, residents), sampling)

    def job(self, once_if_certain: bool) -> Job:
        options, paths = self.options, self.options["paths"]
        if paths is None and self.traced.uses_path_index:
            raise TypeError(f"{self.payoff.__name__}() reads nabla.path_index(), so it must be given paths=...")
        paths = 1 if once_if_certain and self.is_certain else paths or DEFAULT_PATHS
        if options["first_path"] + paths > 2**64:
            raise ValueError("first_path + paths must not pass 2**64")
        executor = options["executor"]
        parameters = self.parameters if executor is None else on_host(self.parameters)
        return Job(
            parameters, options["seed"], options["first_path"], paths, options["threads"], self.progress, executor
        )

    @property
    def is_certain(self) -> bool:
        return not self.traced.draws and not self.traced.uses_path_index

    def explained(self, failure: Failure) -> BaseException:
        labels = {name: dotted(path) for path, (name, _) in self.traced.inputs.items()}
        error = explain(failure, labels, (lambda _: None) if failure.note else self.replay)
        if failure.note:
            error.add_note(failure.note)
        return error

    def replay(self, number: int) -> Any:
        options = self.options
        path = PlainPath(options["seed"], number)
        if options["sampler"] == "sobol" or self.traced.exercises:
            own = on_host(self.parameters)
            name = "cpu" if str(options["target"]).partition(":")[0] == "cpu" else "cpu-jit"
            program = self.specialisation.compiled(options, name, 0, sampling=True).program
            if options["sampler"] == "sobol":
                path.first_draws = [each.tolist() for each in program.bridges.of(own).draws(path.seed, number)]
            if program.rules:
                path.decide = program.rules.decider(Job(own, path.seed, number, 1, 1), options["sampler"])
        return self.payoff._replay(self.arguments, self.traced.inputs, path)
