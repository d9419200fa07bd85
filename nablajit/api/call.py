"""One call of a payoff, from its arguments and options to its numbers."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import CompileError, DeviceError, NumericalError, amend, drop_own_frames, warn
from ..frontend.builtins.intrinsics import PlainPath
from ..frontend.hosts.function import HostFailure, Runs, current_runs
from ..frontend.inputs.reads import Variety
from ..frontend.inputs.structure import Resident, integer_names
from ..ir.site import describe
from ..runtime.engine.diagnosis import explain
from ..runtime.engine.failure import Failure
from ..runtime.engine.hooks import features_of
from ..runtime.engine.request import Request, Table
from ..runtime.engine.residuals import batches_to_keep
from ..runtime.engine.run import run
from ..runtime.launch import Arguments, Floats, Reporter, on_host
from .arguments import Input, InputTree, greek_inputs, leaves, require_known_names
from .derivatives import Numbers, PendingNumbers
from .estimates import Estimates
from .labels import label_warnings
from .options import DEFAULT_PATHS, Options, device_of, population_of
from .progress import Progress
from .specialisation import Compiled, Specialiser
from .valuation import Valuation, parameter_names, value_table, with_undefined
from .whole_simulation import DrawCounter, warn_if_refused_for_size

if TYPE_CHECKING:
    from .hosts import Hosts

_NUMBERS = frozenset((float, int, np.float64, np.int64))
_FEWEST_WATCHED_PATHS = 1024  # a smaller call may be timed in microseconds
_STRETCHES = (
    "Each mean, quantile or regression is of one stretch of these scenarios, and the result averages the stretches.\n"
    "  For one of them all, give population= the same number as paths=. If their order is random, give a smaller one, "
    "and the result will have an error bar."
)


class Call:
    """A payoff with its arguments and options.

    As a context, it closes its progress bar, and turns a failure into the exception that the user sees.
    """

    progress: Reporter | None = None
    rows = 1  # of the sweep that it heads
    labelled_arguments: Mapping[str, Any] | None = None  # its own, before that sweep dropped unneeded labels

    def __init__(
        self,
        specialiser: Specialiser,
        arguments: dict[str, Any],
        options: Options,
        replaying: bool = False,
        runs: Runs | None = None,
        variety: Variety | None = None,
    ) -> None:
        """The rows of a sweep share the `runs` of their host functions."""
        self.specialiser = specialiser
        self.arguments = arguments
        self.options = options
        self.runs = runs or Runs()
        token = current_runs.set(self.runs)
        try:
            self.specialisation, parameters = specialiser.specialise(
                arguments, options["mode"] == "tangent", replaying, variety
            )
        except HostFailure as failure:
            failure.reraise()
        except CompileError as error:
            if options["paths"] is None and not replaying:
                warn_if_refused_for_size(error, specialiser.function, arguments)
            raise
        finally:
            current_runs.reset(token)
        self.is_replay = replaying
        self.take(parameters)

    def take(self, parameters: Arguments) -> None:
        self.parameters = parameters
        traced = self.specialisation.traced
        self.traced = traced.with_records(dict(parameters)) if traced.books else traced
        self.is_certain = not traced.draws and not traced.uses_path_index

    @property
    def name(self) -> str:
        return self.specialiser.function.__name__

    def __enter__(self) -> Call:
        if self.options["paths"] is None and self.traced.draws and not self.is_replay:
            counter = self.specialisation.blueprint.keep(DrawCounter, DrawCounter, self.traced.function)
            counter.warn_if_many(self.parameters)
        if self.traced.silenced and not self.is_replay:
            advice = "To see its output, call .replay(..., path=0), which runs plain Python."
            warn(describe("A compiled payoff prints and logs nothing", self.traced.silenced, advice))
        for message in () if self.is_replay else self.traced.across_paths:
            warn(message)
        if self.traced.pools and self.options["population"] is None and self.reads_scenarios:
            warn(_STRETCHES)
        has_arrays = self.traced.arrays or self.traced.reads.label_uses
        for message in label_warnings(self.traced, self.labelled_arguments or self.arguments) if has_arrays else ():
            warn(message)
        wanted = self.options["progress"]
        if wanted is True or (wanted and self.rows * (self.options["paths"] or DEFAULT_PATHS) >= _FEWEST_WATCHED_PATHS):
            self.progress = Progress(self.name, wanted is True)
        return self

    @property
    def reads_scenarios(self) -> bool:
        """Whether its paths are nothing but rows of its inputs, which need not be in a random order."""
        return self.traced.uses_path_index and not self.traced.draws

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(self.progress, Progress):
            self.progress.close()
        if error is None:
            return
        if isinstance(error, Failure):
            explained = self.explained(error)
            if isinstance(explained, NumericalError) and self.traced.across_paths:
                amend(explained, f"This may be why: {self.traced.across_paths[-1]}", "\n")
            raise explained from None
        if isinstance(error, MemoryError):
            raise DeviceError(f"The host ran out of memory. {error}") from error
        drop_own_frames(error)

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
        return integer_names(self.specialiser.function)

    def selected(self, option: str) -> InputTree:
        """The structure of the inputs that "greeks" or "gammas" chooses."""
        names = self.options[option]
        tree = greek_inputs(self.arguments, self.integers, self.traced.inputs, names) if names else {}
        for leaf in leaves(tree) if self.traced.starts else ():
            leaf.start = self.traced.starts.get(leaf.path)
        return tree

    def greek_inputs(self, compiled: Compiled) -> tuple[InputTree, list[Input]]:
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

    def compiled(self, sampling: bool = False) -> Compiled:
        residents = {}
        if Resident in map(type, self.parameters.values()):
            residents = {name: given.location for name, given in self.parameters.items() if type(given) is Resident}
        return self.specialisation.compiled(self.options, *device_of(self.options, residents), sampling)

    def request(self, once_if_certain: bool = True) -> Request:
        """A request for this call's own row."""
        options = self.options
        if options["paths"] is None:
            self.require_paths()
        paths = 1 if once_if_certain and self.is_certain else options["paths"] or DEFAULT_PATHS
        if options["first_path"] + paths > 2**64:
            raise ValueError("first_path + paths must not pass 2**64")
        courier = None
        if options["executor"] is not None:
            from ..runtime.distributed.couriers import courier_for  # few calls need it

            courier = courier_for(options["executor"])
        table = Table(self.parameters if courier is None else on_host(self.parameters))
        request = Request(
            table, options["seed"], options["first_path"], paths, options["threads"], self.progress, courier
        )
        if self.traced.pools:
            request.population = population_of(options, paths)
        return request

    def require_paths(self) -> None:
        if self.options["paths"] is None and self.traced.uses_path_index:
            raise TypeError(f"{self.name}() reads nabla.path_index(), so it must be given paths=...")

    @property
    def hosts(self) -> Hosts:
        from .hosts import Hosts  # most payoffs have none

        own = self.specialisation.origin or self.specialisation  # the calls name values of the payoff's own trace
        return own.blueprint.keep(Hosts, Hosts, self.specialiser.function, own.traced)

    def differentiate_hosts(self) -> list[str]:
        """Give the parameters the slopes of the host functions, which start as zeros. Return any warnings."""
        if not self.traced.reads.hosts or not self.options["greeks"]:
            return []
        self.require_known_greeks()
        sources = [each for option in ("greeks", "gammas") for each in leaves(self.selected(option))]
        try:
            results, warnings = self.hosts.results(self.runs, self.arguments, sources)
        except HostFailure as failure:
            failure.reraise()
        self.parameters = {**self.parameters, **results}
        return warnings

    def to_tolerance(self, estimate: Callable[[Call], Estimates]) -> Estimates:
        """`estimate` values this call, or the sweep that it heads, with the paths that it is given."""
        from .tolerance import run_to_tolerance

        self.require_known_greeks()  # the pilots have none, and a mistake should not wait for them
        self.require_paths()
        if self.is_certain:
            return estimate(self.with_options(tolerance=None))
        return run_to_tolerance(
            self.options, lambda **changes: estimate(self.with_options(**changes)), bool(self.traced.pools)
        )

    def with_paths_for_tolerance(self) -> Call:
        """The same call with a number of paths in place of its tolerance, if it has one."""
        if not self.options["tolerance"] or self.is_certain:
            return self.with_options(tolerance=None)
        return self.with_options(paths=self.with_options(greeks=False, gammas=None).estimate().paths, tolerance=None)

    def estimate(self) -> Estimates:
        """Value the call's own row."""
        if self.options["tolerance"]:
            return self.to_tolerance(Call.estimate)
        compiled = self.compiled()
        for message in self.differentiate_hosts() if self.traced.reads.hosts else ():
            warn(message)
        request = self.request()
        inputs, sources = self.greek_inputs(compiled)
        gamma_inputs = self.selected("gammas") if self.options["gammas"] else {}
        if gamma_inputs:  # the call's own sums come with all their batches
            request.kept_batches = self.kept_batches(request.paths, sources, gamma_inputs)
        found = self.value(compiled, request, sources, gamma_inputs)
        derivatives = found.derivatives
        numbers: Numbers | PendingNumbers = PendingNumbers(derivatives, found.is_judged)
        if not derivatives.is_worth_keeping:
            derivatives.kept_batches = self.kept_batches(request.paths, sources, gamma_inputs)
            numbers = numbers.settled()
        for message in found.warnings:
            warn(message)
        return Estimates(
            request.paths,
            request.seed,
            compiled.device,
            self.options["precision"],
            found.seconds,
            found.values[0],
            found.errors[0],
            inputs,
            gamma_inputs,
            numbers,
            ((request.seed, request.first_path, request.first_path + request.paths, request.population or 0),),
            self.traced.inputs,
        )

    def kept_batches(self, paths: int, sources: list[Input], gamma_inputs: InputTree) -> int:
        """For the result of this call, or of the sweep that it heads."""
        if self.is_certain:
            return 1
        greeks = sum(each.size for each in sources) * (1 + sum(each.size for each in leaves(gamma_inputs)))
        return batches_to_keep(self.rows * self.specialisation.blueprint.outputs * (1 + greeks), self.rows * paths)

    def value(
        self,
        compiled: Compiled,
        request: Request,
        sources: list[Input],
        gamma_inputs: InputTree,
        rows: Sequence[Mapping[str, Any]] = (),
    ) -> Valuation:
        """Value the rows of a table that this call's trace serves. A call and a sweep both come this way.

        `rows` has the arguments of each, unless their host functions get the same as this call's.
        """
        gammas = None
        if gamma_inputs and (moved := list(leaves(gamma_inputs))):
            from .gammas import GammaAdder  # slow to import, and most calls have none

            hosts = self.hosts if self.traced.reads.hosts else None
            rows = rows or [self.arguments] * request.table.rows
            gammas = GammaAdder(self.traced, moved, self.options["pathwise"], hosts, self.runs, rows)
        return value_table(self.traced, self.is_certain, compiled, request, sources, gammas)

    def sample(self, once_if_certain: bool = False) -> Floats:
        """Every path's results, as [path, output]."""
        request = self.with_paths_for_tolerance().request(once_if_certain)
        samples: Floats = run(self.compiled(sampling=True).program, request).sums.samples()[0]
        return with_undefined(self.traced, samples) if self.traced.undefined else samples

    def explained(self, failure: Failure) -> BaseException:
        return explain(failure, parameter_names(self.traced), self.replay)

    def replay(self, number: int) -> Any:
        from .replay import replay

        options = self.options
        path = PlainPath(options["seed"], number)
        host = "cpu" if str(options["target"]).partition(":")[0] == "cpu" else "cpu-jit"
        program = self.specialisation.compiled(options, host, 0, sampling=True).program
        if self.traced.pools:
            request = self.with_paths_for_tolerance().request()
        else:
            request = Request(Table({}), path.seed, number, 1)
        request.table = Table(on_host(self.parameters))
        for feature in features_of(program):
            feature.follow(program, request, path)
        with self.runs.current():
            return replay(self.specialiser.function, self.arguments, self.traced, path)
