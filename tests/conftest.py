import os

import pytest
from hypothesis import HealthCheck, settings

# Test workers already fill the cores, and OpenMP threads that wait for a core spin.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 50)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _private_owner_key(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OWNER_KIT_HOME", str(tmp_path_factory.mktemp("owner")))
        yield
