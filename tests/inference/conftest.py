from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture(autouse=True)
def _automatic_engine(_numpy_engine, monkeypatch):
    """Thousands of refits need the compiled solver."""
    monkeypatch.setenv("THETAHAT_ENGINE", "auto")


@pytest.fixture(scope="session")
def read():
    here = Path(__file__).parent

    def read(name):
        own = here / "data" / name
        return pd.read_csv(own if own.exists() else here.parents[1] / "examples" / name)

    return read
