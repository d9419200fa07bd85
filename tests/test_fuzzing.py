"""A short run of each fuzzer. Some of its cases must get through, or it would test only the first refusal."""

import fuzzing
import pytest


@pytest.mark.parametrize(("check", "count"), [(fuzzing.check_payoff, 100), (fuzzing.check_ir, 1500)])
def test_only_our_own_errors_come_out(check, count):
    assert sum(map(check, range(count))) >= 5
