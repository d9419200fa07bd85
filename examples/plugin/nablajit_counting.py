"""A target in a package of its own. It interprets each path, and counts the ops that it runs.

After `pip install examples/plugin`, call any payoff with target="counting", then read `COUNTING.counts`.
"""

from collections import Counter

from nablajit.ir.interpreter import Interpreter
from nablajit.ir.printer import format_function
from nablajit.ir.profile import Profile
from nablajit.runtime.reference import interpreter_arguments
from nablajit.runtime.target import Device, Target
from nablajit.targets.layout import Kernel


class CountingInterpreter(Interpreter):
    def run_instruction(self, instruction, mask):
        COUNTING.counts[instruction.op.name] += 1
        super().run_instruction(instruction, mask)


class Counting(Target):
    name = "counting"

    def __init__(self):
        self.counts = Counter()

    def devices(self):
        return [Device("counting:0", self.name, "op counter", "cpu", "Python", fp64=True)]

    def profile(self, options):
        # With no native ops, the passes expand every maths function into arithmetic.
        return Profile(native=(), tangent_worth=2, recompute_cost=2, draw_ring=True, store_budget=1 << 20)

    def emit(self, function, layout, options):
        return Kernel(function, layout, format_function(function))

    def load(self, kernel, options, device):
        def run(launch):
            for row in range(launch.paths):
                arguments = interpreter_arguments(kernel.function, launch, launch.sums, row, 1)
                CountingInterpreter(arguments, launch.seed, launch.first_path + row, 1).run(kernel.function)

        return run


COUNTING = Counting()
