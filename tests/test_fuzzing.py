"""A short run of each fuzzer. Some of its cases must get through, or it would test only the first refusal."""

import fuzzing
import pytest


@pytest.mark.parametrize("check", [fuzzing.check_payoff, fuzzing.check_ir], ids=["payoff", "ir"])
def test_only_our_own_errors_come_out(check):
    assert sum(map(check, range(300))) >= 5
