"""Python imports this as it starts if the folder is on PYTHONPATH. See `tests.clusters.in_the_past`."""

import os
import time

_time_ns, _back_ns = time.time_ns, int(os.environ["WAYSEAL_TEST_CLOCK_BACK_NS"])
time.time_ns = lambda: _time_ns() - _back_ns
