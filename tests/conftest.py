import os
import tempfile

import pytest
from hypothesis import settings

settings.register_profile("repeatable", derandomize=True, deadline=None, max_examples=15, database=None)
settings.load_profile("repeatable")


def pytest_configure(config):
    # Workers inherit the variable, so that they share one cache and leave the user's alone.
    if "THETAHAT_CACHE_DIR" not in os.environ:
        folder = tempfile.TemporaryDirectory()
        config.add_cleanup(folder.cleanup)
        os.environ["THETAHAT_CACHE_DIR"] = folder.name


@pytest.fixture(autouse=True)
def _numpy_engine(monkeypatch):
    """Tests run interpreted unless they ask otherwise: compiling each one's graph would take minutes."""
    monkeypatch.setenv("THETAHAT_ENGINE", os.environ.get("THETAHAT_TEST_ENGINE", "numpy"))


@pytest.fixture(scope="session")
def cluster_client():
    """A Dask client of two worker processes on loopback. It is not Dask's default scheduler."""
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            env={"THETAHAT_ENGINE": os.environ.get("THETAHAT_TEST_ENGINE", "numpy")},
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client
