"""`opwright new`."""

from pathlib import Path

_TEMPLATE = Path(__file__).parents[1] / "template"
_TEMPLATE_NAME = "my_ops"


def create(folder: Path, name: str) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise FileExistsError(f"{folder} exists, and is no empty folder")
    for file in _TEMPLATE.rglob("*"):
        if file.is_file() and "__pycache__" not in file.parts:
            # Packaging tools would obey or drop files whose names start with a dot.
            target = folder / file.relative_to(_TEMPLATE).as_posix().replace("dot_", ".")
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(file.read_bytes().replace(_TEMPLATE_NAME.encode(), name.encode()))
