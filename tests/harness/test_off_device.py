"""What only a GPU would show is found on a CPU, by a debug build and by the checker."""

from pathlib import Path

import numpy as np
import opwright
import pytest

SOURCE = Path(__file__).with_name("off_device.cu")
FINDINGS = {
    "read": "the body (reads|uses) an element of factor outside a loop",
    "write": "the body (writes to|uses an element of) out outside a loop",
    "capture": r"a loop captures an object.* ctx\.on_device",
}


def test_a_debug_build_finds_each():
    lib = opwright.load(SOURCE, cuda=False, debug=True, flags=["-O0"])
    inputs = np.ones(2, "float32"), np.array(3, "float32")
    assert lib.scale(*inputs, "none").tolist() == [3, 3]
    for mistake, finding in FINDINGS.items():
        with pytest.raises(RuntimeError, match=f"off_device::scale: {finding}"):
            lib.scale(*inputs, mistake)


def test_the_checker_finds_each_in_any_build():
    lib = opwright.load(SOURCE, cuda=False, flags=["-O0"])
    inputs = np.ones(2, "float32"), np.array(3, "float32")
    opwright.testing.check(lib.scale, (*inputs, "none"))
    for mistake, finding in FINDINGS.items():
        with pytest.raises(AssertionError, match=f"fails the loops check: {finding}"):
            opwright.testing.check(lib.scale, (*inputs, mistake))
