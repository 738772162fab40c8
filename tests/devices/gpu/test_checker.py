"""`opwright.testing.check` on real hardware."""

import pytest
import torch


@pytest.fixture(scope="module")
def check(opwright, examples):
    return opwright.testing.check


@pytest.mark.parametrize("name", ["rms_norm", "swiglu"])
def test_an_example_passes_with_a_sample_on_the_device(check, examples, single_source, name):
    x, weight = torch.randn(5, 33, device=single_source), torch.randn(33, device=single_source)
    skipped = check(getattr(examples, name), (x, weight))
    assert single_source != "cuda" or not [why for why in skipped if why.startswith("stream")]


def test_an_op_without_a_cpu_kernel_passes(check, checks, cuda):
    check(checks.triple, fixed={"mistake": "none"})


def test_it_finds_a_launch_that_ignores_the_stream(check, checks, cuda):
    with pytest.raises(AssertionError, match="fails the stream check"):
        check(checks.triple, (torch.randn(64, device=cuda), "stream"))


@pytest.mark.parametrize(("mistake", "name"), [("more", "bounds"), ("fewer", "unwritten")])
def test_it_guards_the_memory_of_a_cuda_kernel(check, checks, cuda, mistake, name):
    with pytest.raises(AssertionError, match=f"fails the {name} check"):
        check(checks.triple, (torch.randn(64, device=cuda), mistake))


def test_it_blames_the_check_that_has_spoilt_the_gpu(opwright, cuda, python, built_library):
    code = """
        import sys, opwright, torch

        torch.ops.load_library(sys.argv[1])
        try:
            opwright.testing.check(torch.ops.cuda_checks.triple, (torch.randn(64).cuda(), "pairs"))
        except AssertionError as error:
            print(error)"""
    found = python(code, built_library("cuda_checks"))
    assert found.count("fails the") == 1
    assert "layout check: with x offset, the device fails" in found
