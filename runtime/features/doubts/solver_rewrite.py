"""The two programs with which `solvers.py` tests the decisions that may carry a slope of their own."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ....ir import ops
from ....ir.dataflow import Flow, random_values
from ....ir.nodes import BOOL, F64, Function, Instruction, Loop, Space, Value, instructions, walk
from ....passes.analysis.activity import smooth_flow
from ....passes.analysis.decisions import COMPARISONS, deciding_operands, decisions, is_schedule, jumps
from ....passes.registry import ir_pass
from ..probes.tolerant import Reporter, TolerantCopy, Variable

OF_DISTANCES = "doubts.of_distances"
_WEIGHT_RATIO = 0.9  # from one distance to the next, so that those of a double barrier do not cancel


def find_suspects(function: Function, inputs: Collection[str]) -> list[Instruction]:
    """The decisions that an input moves and no draw does; and those that steer a loop which makes no draw."""
    candidates = [each for each in decisions(function) if not each.continuous]
    if not candidates:
        return []
    random = random_values(function)
    moved = smooth_flow(function.body).downstream(each for each in function.parameters if each.name in inputs)
    flow = Flow(function.body, control=True)
    useful = flow.upstream(function.buffers(Space.OUTPUT))
    loops = (each for each in walk(function.body) if isinstance(each, Loop))
    solving = [loop for loop in loops if not any(each.op.varies for each in instructions(loop.body))]

    def steers(decision: Instruction) -> bool:
        own = [loop for loop in solving if decision in walk(loop.body)]
        if not own or decision.op not in COMPARISONS or not decision.result:
            return False
        inside = Flow([own[-1]], control=True)
        reached = inside.downstream([decision.result])
        is_loaded = any(each.op is ops.LOAD for each in instructions(own[-1].body))
        return not reached.isdisjoint(decision.operands) or (own[-1].proceed in reached and not is_loaded)

    return [
        each
        for each in candidates
        if each.result in useful
        and not moved.isdisjoint(deciding_operands(each))
        and not is_schedule(each, random)
        and (random.isdisjoint(each.operands) or steers(each))
    ]


@ir_pass
def add_signatures(function: Function, suspects: Sequence[Instruction]) -> Function:
    """Report, for each suspect, a number that tells the sequence of its outcomes. All else is left out."""
    return _Signer(function, suspects).report(function)


class _Signer(Reporter):
    def __init__(self, function: Function, suspects: Sequence[Instruction]) -> None:
        super().__init__(function, len(suspects))
        self.signatures = {each: Variable(self, F64, "signature", 0.0) for each in suspects}
        self.variables = list(self.signatures.values())

    def write_result(self, index: Value, value: Value) -> None:
        self.store(self.longer, index, 0.0)

    def visit_instruction(self, instruction: Instruction) -> None:
        if instruction.op is ops.CHECK and instruction.operands[0] in self.varying:
            return  # it would keep the whole path alive
        super().visit_instruction(instruction)
        if signature := self.signatures.get(instruction):
            assert instruction.result
            outcome = self.get(instruction.result)
            if instruction.op is ops.FMOD:
                outcome = ops.FLOOR_QUOTIENT(*self.get_all(instruction.operands))
            elif instruction.op is ops.COPYSIGN:
                outcome = self.get(instruction.operands[1]) < 0
            # The root makes the order of the outcomes count.
            signature.set(signature.get() + ops.SQRT(abs(signature.get())) + self.convert(outcome, F64) + 1)


@ir_pass
def add_distances(function: Function, inputs: Collection[str]) -> Function:
    """Under the flag `OF_DISTANCES`, every result is the total of the path's distances from its jumps.

    A digital's results have no slope that could be wrong, and these do.
    """
    totaller = _Totaller(function, set(jumps(function, inputs)) - set(find_suspects(function, inputs)))
    return Function(function.name, [*function.parameters, totaller.wanted], totaller.run(function).body)


class _Totaller(TolerantCopy):
    def __init__(self, function: Function, jumping: set[Instruction]) -> None:
        super().__init__(function)
        self.jumping = jumping
        self.weight = 1.0
        self.wanted = Value(BOOL, OF_DISTANCES)
        self.total = Variable(self, F64, "distances", 0.0)
        (self.output,) = function.buffers(Space.OUTPUT)

    def write_result(self, index: Value, value: Value) -> None:
        self.store(
            self.output, index, ops.SELECT(self.sound.get(), ops.SELECT(self.wanted, self.total.get(), value), 0.0)
        )

    def visit_instruction(self, instruction: Instruction) -> None:
        if instruction in self.jumping and instruction.op in COMPARISONS:
            left, right = self.get_all(instruction.operands)
            self.weight *= _WEIGHT_RATIO
            self.total.set(self.total.get() + self.weight * (left - right), ops.FINITE(left - right))
        super().visit_instruction(instruction)
