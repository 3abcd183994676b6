import contextlib
import tracemalloc

import numpy as np
import pytest

import thetahat as th
from thetahat.tomography import osem, read

MOST_BYTES = 2**24  # the scans that are damaged take a few kilobytes


@pytest.fixture(scope="session")
def assert_read_or_refused():
    """A damaged file gives a DataError or a scan, in little memory. The scan gives an image or a reason."""

    def check(path):
        tracemalloc.start()
        try:
            scan = read(path, window=1)
        except th.DataError:
            return
        finally:
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            assert peak < MOST_BYTES
        assert "views" in repr(scan)
        with contextlib.suppress(th.DataError, th.ModelError):
            scan = read(path)
            assert np.isfinite(osem(scan.counts, scan.system(), 1, 1).image).all()

    return check
