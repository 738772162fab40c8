"""The command `opwright`. Its status is 0, or 1 if the work fails, or 2 for wrong arguments."""

import argparse
import keyword
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .. import __version__, _platform
from .._load import Options, load
from ..build import sources, toolchain
from ..build.recipe import Recipe, recipe_for
from ..hosts.torch import full
from . import project, wheel

_CUDA_ARCHITECTURES = ("75", "80", "90")
_OPTIONS: dict[str, Any] = {
    "action": "extend",
    "type": shlex.split,
    "default": [],
    "metavar": "OPTIONS",
}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    try:
        options.run(options)
    except argparse.ArgumentTypeError as error:
        parser.error(str(error))
    except (OSError, RuntimeError, ValueError) as error:
        print(f"opwright: {error}", file=sys.stderr)
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "opwright", description="Starts, builds and inspects libraries of ops."
    )
    parser.add_argument("--version", action="version", version=f"opwright {__version__}")
    commands = parser.add_subparsers(required=True, metavar="command")

    def command(name: str, run: Any, summary: str) -> argparse.ArgumentParser:
        own = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        own.set_defaults(run=run)
        return own

    new = command("new", _new, "start a project with a kernel, a test and CI")
    new.add_argument("folder", type=Path, help="a new or empty one, whose name the package gets")

    build = command("build", _build, "compile sources into a library or a wheel")
    build.add_argument("source", type=Path, help="a file, or a folder as for opwright.load")
    build.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path(),
        metavar="FOLDER",
        help="default: the current one",
    )
    build.add_argument("--name", help="of the library or package; default: that of the source")
    build.add_argument("--wheel", action="store_true", help="make a Python package with stubs")
    build.add_argument("--version", type=_version, help=f"of the wheel; default: {wheel.VERSION}")
    build.add_argument("--debug", action="store_true", help="check indices and writes")
    build.add_argument(
        "--flags",
        **_OPTIONS,
        help="for compiling, as in --flags='-Iinclude -DTILE=8'",
    )
    build.add_argument("--link-flags", **_OPTIONS, help="for linking")
    gpus = build.add_mutually_exclusive_group()
    gpus.add_argument(
        "--cuda-arch",
        action="extend",
        type=_architectures(r"\d+[af]?"),
        metavar="LIST",
        help=f"compile .cu files for these; default with nvcc: {','.join(_CUDA_ARCHITECTURES)}",
    )
    gpus.add_argument(
        "--hip-arch",
        action="extend",
        type=_architectures(r"gfx[\w:+-]+"),
        metavar="LIST",
        help="or for these, as in gfx90a,gfx942",
    )
    gpus.add_argument("--cpu-only", action="store_true", help="or as C++")

    inspect = command(
        "inspect", _inspect, "list the ops of a library, with schemas, dtypes and devices"
    )
    inspect.add_argument("library", type=Path, help="a built one, or sources. Its code is loaded")
    return parser


def _architectures(pattern: str) -> Any:
    def architectures(text: str) -> list[str]:
        names = [
            name.removeprefix("sm_").replace(".", "") for name in re.split(r"[,; ]+", text.strip())
        ]
        if not all(re.fullmatch(pattern, name) for name in names):
            raise ValueError
        return names

    return architectures


def _version(text: str) -> str:
    """As much of Python's rules for versions as a release needs."""
    if not re.fullmatch(
        r"\d+(\.\d+)*((a|b|rc)\d+)?(\.post\d+)?(\.dev\d+)?(\+\w+(\.\w+)*)?", text, re.ASCII
    ):
        raise argparse.ArgumentTypeError(f"{text!r} is no version, such as 1.2.0 or 1.2.0rc1")
    return text


def _package_name(text: str, fix: str) -> str:
    name = text.replace("-", "_")
    if (
        not re.fullmatch(r"[A-Za-z](\w*[A-Za-z0-9])?", name, re.ASCII)
        or keyword.iskeyword(name)
        or name in ("opwright", "torch", "numpy", "jax", *sys.stdlib_module_names)
    ):
        raise argparse.ArgumentTypeError(f"{text!r} cannot be the name of a package. {fix}")
    return name


def _new(options: argparse.Namespace) -> None:
    name = _package_name(options.folder.resolve().name, "Use letters, digits and underscores")
    project.create(options.folder, name)
    print(f"Created {options.folder}. Its README.md says how to go on.")


def _build(options: argparse.Namespace) -> None:
    source = options.source.resolve(strict=True)
    if not source.is_dir() and not sources.is_source(source):
        raise ValueError(f"{source} is no source file ({', '.join(sources.SUFFIXES)})")
    name = _package_name(options.name or source.stem, "Give one with --name")
    if options.version and not options.wheel:
        raise argparse.ArgumentTypeError("only a wheel has a --version. Add --wheel")
    recipe = recipe_for(source)
    architectures = options.cuda_arch or _default_architectures(options, recipe)
    chosen = Options(
        flags=options.flags,
        link_flags=options.link_flags,
        cuda_flags=_cuda_flags(architectures) if architectures else (),
        hip_flags=[f"--offload-arch={each}" for each in options.hip_arch or ()],
        cuda=bool(architectures),
        hip=bool(options.hip_arch),
        debug=options.debug,
    )
    built = chosen.build(source, chosen.added_to(recipe))
    library = load(built)  # It checks the definitions.
    options.output.mkdir(parents=True, exist_ok=True)
    if options.wheel:
        print(wheel.build(library, built, name, options.version, options.output))
    else:
        target = options.output / f"lib{name}{_platform.LIBRARY_SUFFIX}"
        target.unlink(missing_ok=True)  # A process may have it loaded.
        print(shutil.copy(built, target))


def _default_architectures(options: argparse.Namespace, recipe: Recipe) -> Sequence[str]:
    if options.hip_arch or options.cpu_only or not recipe.has_code_for("cuda"):
        return ()
    if not toolchain.has_nvcc():
        print("opwright: nvcc was not found, so this is for the CPU only", file=sys.stderr)
        return ()
    return _CUDA_ARCHITECTURES


def _cuda_flags(architectures: Sequence[str]) -> list[str]:
    """With the last one's PTX too, which later GPUs can compile."""
    flags = [f"-gencode=arch=compute_{each},code=sm_{each}" for each in architectures]
    return [*flags, f"-gencode=arch=compute_{architectures[-1]},code=compute_{architectures[-1]}"]


def _inspect(options: argparse.Namespace) -> None:
    library = load(options.library)
    for name in library:
        op = library._binary.ops.get(name)
        facts = vars(op) if op and op.portable else full.ask("describe", name)
        print(facts["schema"])
        rules = {kind: rule.name for kind in ("backward", "jvp") if (rule := facts.get(kind))}
        lines = {key: ", ".join(facts[key]) for key in ("dtypes", "devices")} | rules
        for key, text in {**lines, "place": facts["place"]}.items():
            if text:
                print(f"  {key:9} {text}")
