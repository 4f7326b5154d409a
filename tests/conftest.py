from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from support.shared_answers import shared_answers  # noqa: F401

settings.register_profile(
    "seeded", derandomize=True, max_examples=25, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets, which the repository does not hold."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside the checkout")
    return folder
