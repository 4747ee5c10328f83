import pytest

from tests.support.classifiers import independent_model, make_claim, marked_model
from tests.support.endpoints import scorer


@pytest.fixture(scope="session")
def claim():
    return make_claim(secret=bytes(32))


@pytest.fixture(scope="session")
def marked(claim):
    return scorer(marked_model(claim))


@pytest.fixture(scope="session")
def independent(claim):
    return scorer(independent_model(claim))
