"""The old names of modules that have moved. Stored pickles name them, so each must stay importable for good."""

import sys

from .api import result
from .frontend.builtins import intrinsics

sys.modules["nablajit.result"] = result
sys.modules["nablajit.frontend.intrinsics"] = intrinsics
