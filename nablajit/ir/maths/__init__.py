"""Maths written once, in primitive ops, for fp32 and fp64.

Vector code and `strict` inline these, so their results do not depend on any vendor's library. None
relies on a fused multiply-add. tests/test_maths.py holds each function to its bound against mpmath.
"""
