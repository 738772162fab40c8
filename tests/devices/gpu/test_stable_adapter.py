"""The adapter on PyTorch's stable ABI, in a process that has no full host."""

import pytest


def test_a_built_library_agrees_with_the_cpu(opwright, device, python, built_library):
    if device == "mps":
        pytest.skip("Metal shaders need the full host")
    code = """
        import sys, opwright, torch

        lib = opwright.load(sys.argv[1])

        def results(*inputs):
            gate, up = (x.requires_grad_() for x in inputs)
            out = lib.rms_norm(lib.swiglu(gate, up).t(), up[:, 0])
            return [x.cpu() for x in (out, *torch.autograd.grad(out.sum(), inputs))]

        inputs = torch.randn(2, 33, 1031, generator=torch.manual_seed(0))
        on_device = results(*(x.to(sys.argv[2], copy=True) for x in inputs))
        on_cpu = results(*map(torch.clone, inputs))
        torch.testing.assert_close(on_device, on_cpu, rtol=1e-3, atol=1e-3)
        print("opwright.hosts.torch.stable" in sys.modules)"""
    assert python(code, built_library("examples_portable"), device) == "True"
