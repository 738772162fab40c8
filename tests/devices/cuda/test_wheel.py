import re
import subprocess
import sys
import zipfile


def test_a_wheel_has_code_for_each_architecture_and_a_debug_build_asserts(source_dir, tmp_path):
    source = source_dir / "examples/rotary/rotary.cu"
    options = ["--wheel", "--debug", "--cuda-arch", "sm_80,9.0", "-o", tmp_path]
    subprocess.check_call([sys.executable, "-m", "opwright", "build", source, *options])
    (wheel,) = tmp_path.glob("*.whl")
    library = zipfile.ZipFile(wheel).extract("rotary/librotary.so", tmp_path)
    listed = subprocess.check_output(["cuobjdump", "--list-elf", library], text=True)
    assert set(re.findall(r"sm_\d+", listed)) >= {"sm_80", "sm_90"}
    assert "__assertfail" in subprocess.check_output(
        ["cuobjdump", "--dump-ptx", library], text=True
    )
