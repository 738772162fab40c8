import re
import subprocess
import sys
import zipfile


def test_a_wheel_has_code_for_each_architecture_and_a_debug_build_asserts(
    source_dir, tmp_path, monkeypatch
):
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "--no-compress")
    source = source_dir / "examples/rotary/rotary.cu"
    options = ["--wheel", "--debug", "--cuda-arch", "sm_80,9.0", "-o", tmp_path]
    subprocess.check_call([sys.executable, "-m", "opwright", "build", source, *options])
    (wheel,) = tmp_path.glob("*.whl")
    library = zipfile.ZipFile(wheel).read("rotary/librotary.so")
    assert set(re.findall(rb"-arch (sm_\d+)", library)) >= {b"sm_80", b"sm_90"}
    assert b".target sm_90" in library
    assert b"__assertfail" in library
