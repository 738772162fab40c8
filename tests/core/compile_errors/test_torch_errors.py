from pathlib import Path

import pytest
from core.compile_errors.driver import Checker, read_cases

CASE_FILE = Path(__file__).with_name("torch_cases.hpp")


@pytest.fixture(scope="module")
def checker(source_dir, torch_includes, tmp_path_factory):
    flags = [f"-I{source_dir}/include", "-DOPWRIGHT_SEPARATE_TORCH_HOST", *torch_includes]
    return Checker(CASE_FILE, tmp_path_factory.mktemp("torch"), flags)


@pytest.mark.parametrize("case", read_cases(CASE_FILE), ids=lambda case: case.name)
def test_fails_with_one_message(checker, case):
    checker.check(case)
