import pytest


@pytest.fixture
def claims():
    """Turns a master into what the rule tests take their proxies and groups from."""
    return lambda master: master
