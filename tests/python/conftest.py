import itertools

import opwright
import pytest

_copies = itertools.count()


@pytest.fixture(scope="session")
def lib(built_library):
    """The ops of tests/hosts/dlpack/ops.cpp."""
    return opwright.load(built_library("array_test_ops"))


@pytest.fixture(scope="session")
def portable(built_library):
    return opwright.load(built_library("examples_portable"))


@pytest.fixture
def format1(built_library):
    """The bytes of a small library in a namespace of its own. Changing them is a quick rebuild."""
    namespace = b"copy%03d\0" % next(_copies)
    return built_library("format1").read_bytes().replace(b"format1\0", namespace)
