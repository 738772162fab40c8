import re
from pathlib import Path

import pytest
from core.compile_errors.driver import Checker, read_cases

CASE_FILE = Path(__file__).with_name("core_cases.hpp")
CASES = read_cases(CASE_FILE)


@pytest.fixture(scope="module")
def checker(source_dir, tmp_path_factory):
    return Checker(CASE_FILE, tmp_path_factory.mktemp("core"), [f"-I{source_dir}/include"])


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_fails_with_one_message(checker, case):
    checker.check(case)


def test_every_assertion_of_the_core_has_a_case(source_dir):
    tested = [text for case in CASES for text in case.says if text.startswith("opwright: ")]
    for layer in ("base", "signature", "shape", "math", "kernel", "formula", "define"):
        for header in (source_dir / "include" / "opwright" / layer).iterdir():
            code = header.read_text().replace('\\"', '"')
            for message in re.findall(r'static_assert\([^;]*?"(opwright: .*)', code):
                assert any(message.startswith(text) for text in tested), f"{header}: {message}"
