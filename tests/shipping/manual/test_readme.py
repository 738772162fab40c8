"""The call on the README's first screen prints what its comment says."""


def test_the_first_call(source_dir, monkeypatch, capsys):
    monkeypatch.chdir(source_dir / "examples/swiglu")
    import numpy as np
    import opwright

    lib = opwright.load("swiglu.cu")
    print(lib.swiglu(np.ones(2), np.ones(2)))  # [0.73105858 0.73105858]
    assert f"  # {capsys.readouterr().out}" in (source_dir / "README.md").read_text()
