import importlib.util
import itertools
import sys

import pytest

_numbers = itertools.count()


@pytest.fixture(scope="session")
def example(source_dir):
    """Imports a file under examples/."""

    def load(path):
        name = path.rpartition("/")[2].removesuffix(".py")
        if name not in sys.modules:
            spec = importlib.util.spec_from_file_location(name, source_dir / "examples" / path)
            spec.loader.exec_module(
                sys.modules.setdefault(name, importlib.util.module_from_spec(spec))
            )
        return sys.modules[name]

    return load


@pytest.fixture
def space():
    return f"python{next(_numbers)}"
