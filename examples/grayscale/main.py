"""Converts a picture to gray. By default it is the photograph of a cat that scikit-image ships."""

import argparse
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from built import BUILD_DIR, load_examples
from PIL import Image, ImageOps


def shipped_photograph() -> Path:
    package = find_spec("skimage")
    if package is None or package.origin is None:
        raise SystemExit("Name a picture, or install scikit-image for its photograph.")
    return Path(package.origin).parent / "data" / "chelsea.png"


def read_picture(path: Path) -> tuple[torch.Tensor, Image.Image | None]:
    """The upright RGB pixels, and the alpha channel if there is one."""
    with Image.open(path) as file:
        if file.mode.startswith(("I", "F")):
            raise ValueError(f"its pixels have more than 8 bits (mode {file.mode})")
        upright = ImageOps.exif_transpose(file)
    alpha = upright.convert("RGBA").getchannel("A") if upright.has_transparency_data else None
    return torch.from_numpy(np.array(upright.convert("RGBA"))[..., :3]), alpha


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", nargs="?", type=Path)
    parser.add_argument("output", nargs="?", type=Path, default=BUILD_DIR / "gray.png")
    options = parser.parse_args()
    source = options.input or shipped_photograph()
    if source.resolve() == options.output.resolve():
        parser.error("the output would overwrite the input")

    examples = load_examples()
    try:
        image, alpha = read_picture(source)
    except (OSError, ValueError) as error:
        raise SystemExit(f"cannot read {source}: {error}") from None

    gray = examples.grayscale(image)
    torch.testing.assert_close(gray, examples.grayscale_aten(image))
    picture = Image.fromarray(gray.numpy())
    if alpha is not None:
        picture.putalpha(alpha)
    try:
        picture.save(options.output)
    except (OSError, ValueError) as error:
        raise SystemExit(f"cannot write {options.output}: {error}") from None
    print(f"{source.name}, {picture.width} x {picture.height}: wrote {options.output}")


if __name__ == "__main__":
    main()
