"""Runs the example programs, which check their own results. ./dev demo runs the slow ones too."""

import os
import subprocess
import sys

import numpy as np
import pytest
import skimage
from PIL import Image


@pytest.fixture
def run(source_dir, build_dir):
    def run(name, *arguments, python=False):
        script = [sys.executable, source_dir / "examples" / name / "main.py"]
        command = script if python else [build_dir / "bin" / f"example_{name}"]
        environment = {**os.environ, "PYTHONPATH": str(source_dir / "examples")}
        return subprocess.run(
            [*command, *arguments], capture_output=True, text=True, env=environment, check=False
        )

    return run


def formula(rgb):
    red, green, blue = np.moveaxis(rgb.astype(np.float32), -1, 0)
    luma = (np.float32(0.21) * red + np.float32(0.71) * green) + np.float32(0.07) * blue
    return np.minimum(luma, 255).astype(np.uint8)


@pytest.mark.parametrize("python", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", ["addition", "matmul", "attention"])
def test_agrees_with_pytorch(run, name, python):
    done = run(name, python=python)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_the_wave_model_is_recovered(run, tmp_path):
    done = run("wave", tmp_path / "wave.png", python=True)
    assert done.returncode == 0, done.stderr
    assert Image.open(tmp_path / "wave.png").size == (800, 350)


@pytest.mark.slow
def test_training_follows_its_twin(run):
    done = run("training", python=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("python", [False, True])
def test_grayscale_converts_a_photograph(run, tmp_path, python):
    Image.fromarray(skimage.data.chelsea()).save(tmp_path / "cat.ppm")
    assert (
        run("grayscale", tmp_path / "cat.ppm", tmp_path / "gray.pgm", python=python).returncode == 0
    )
    assert np.array_equal(Image.open(tmp_path / "gray.pgm"), formula(skimage.data.chelsea()))


def test_grayscale_keeps_transparency_and_orientation(run, tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(2, 3, 4), dtype=np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 3  # Upside down.
    Image.fromarray(pixels).save(tmp_path / "in.png", exif=exif)
    assert run("grayscale", tmp_path / "in.png", tmp_path / "out.png", python=True).returncode == 0
    expected = np.stack([formula(pixels[..., :3]), pixels[..., 3]], -1)[::-1, ::-1]
    assert np.array_equal(Image.open(tmp_path / "out.png"), expected)


def test_grayscale_reads_comments_in_a_ppm(run, tmp_path):
    (tmp_path / "in.ppm").write_bytes(b"P6\r\n# made by hand\r\n1 1\r\n255\n\x0a\x64\xc8")
    assert run("grayscale", tmp_path / "in.ppm", tmp_path / "out.pgm").returncode == 0
    assert (tmp_path / "out.pgm").read_bytes() == b"P5\n1 1\n255\n\x57"


@pytest.mark.parametrize(
    ("content", "python", "message"),
    [
        (b"", False, "is not an 8-bit binary PPM"),
        (b"P6 1 1 65535 abcdef", False, "is not an 8-bit binary PPM"),
        (b"P6 2000000000 2000000000 255 abc", False, "is cut short"),
        (b"not a picture", True, "cannot read"),
    ],
)
def test_grayscale_refuses_bad_files(run, tmp_path, content, python, message):
    (tmp_path / "in.ppm").write_bytes(content)
    done = run("grayscale", tmp_path / "in.ppm", tmp_path / "out.pgm", python=python)
    assert done.returncode == 1
    assert message in done.stderr
    assert not (tmp_path / "out.pgm").exists()
