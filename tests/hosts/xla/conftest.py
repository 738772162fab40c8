import opwright
import pytest


@pytest.fixture(scope="session")
def probe(built_library):
    """A library with the host inside."""
    return opwright.load(built_library("probe_hosted"))


@pytest.fixture(scope="session")
def lib(built_library):
    """A library without a host."""
    return opwright.load(built_library("examples_portable"))
