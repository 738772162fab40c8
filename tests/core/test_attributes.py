"""The attributes that save compile time keep the user's flags, and leave the user's code alone."""

import os
import re
import subprocess

import pytest

FLAGS = ["-std=c++20", "-O3", "-fwrapv", "-fno-strict-aliasing", "-Wall", "-Wextra", "-Werror"]

# Without FLAGS, an optimiser may answer true and 1.
RELIES_ON_FLAGS = """
@ bool grows(int x) { return x + 1 > x; }
@ int overwritten(int* a, float* b) { *a = 1; *b = 0; return *a; }
int main() {
  volatile int largest = __INT_MAX__;
  int cell = 0;
  int* volatile address = &cell;
  return grows(largest) + 2 * overwritten(address, reinterpret_cast<float*>(address));
}
"""

LOOP = """
extern "C" void user_loop(float* __restrict sums, const float* __restrict terms, int count) {
  for (int i = 0; i < count; ++i) sums[i] += terms[i];
}
"""


@pytest.fixture
def compile_code(source_dir):
    def compile_code(code, *flags):
        command = [os.environ.get("CXX", "c++"), *FLAGS, f"-I{source_dir}/include", *flags]
        return subprocess.check_output([*command, "-xc++", "-"], input=code, text=True)

    return compile_code


@pytest.mark.parametrize("attribute", ["OPWRIGHT_GLUE", "OPWRIGHT_COLD"])
def test_the_flags_of_the_command_line_still_hold(compile_code, tmp_path, attribute):
    code = "#include <opwright/base/attributes.hpp>\n" + RELIES_ON_FLAGS.replace("@", attribute)
    compile_code(code, "-o", tmp_path / "program")
    assert subprocess.run([tmp_path / "program"], check=False).returncode == 0


def test_code_behind_the_headers_is_optimised_as_without_them(compile_code):
    def instructions(code):
        assembly = compile_code(code, "-S", "-o", "-")
        body = re.search(r"user_loop:(.*?)\.cfi_endproc", assembly, re.DOTALL)[1]
        return re.findall(r"^\t([a-z][\w.]*)", body, re.MULTILINE)

    alone = instructions(LOOP)
    assert alone
    assert instructions("#include <opwright/opwright.hpp>\n" + LOOP) == alone
