"""Loads the model with the example ops or as it is, and runs one job on each in turn."""

import argparse
import multiprocessing
import resource
import statistics
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from built import examples_library
from layers import use_example_ops

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CUSTOM, STOCK = "opwright", "stock"


@dataclass
class Outcome:
    values: list[Any]  # Tokens or losses.
    seconds: list[float]  # For each of them.
    peak_bytes: int = 0  # Of the whole process.


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, got {text}")
    return int(text)


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    about = "a Llama model on the Hugging Face Hub, or a folder; default: %(default)s"
    parser.add_argument("--model", default=DEFAULT_MODEL, help=about)
    return parser


def load(name: str, variant: str) -> tuple[Any, Any]:
    """The model in float32, and its tokenizer. Exits with a message if they cannot be had."""
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    torch.ops.load_library(examples_library())  # type: ignore[no-untyped-call]
    try:
        loaded: Any = transformers.AutoModelForCausalLM.from_pretrained(
            name, dtype=torch.float32, output_loading_info=True
        )
        model, report = loaded
        if report["missing_keys"]:
            raise ValueError(f"it lacks weights, such as {min(report['missing_keys'])}")
        if variant == CUSTOM:
            use_example_ops(model)
        return model, transformers.AutoTokenizer.from_pretrained(name)
    except (OSError, ValueError) as error:
        sys.exit(f"error: cannot load {name}: {str(error).splitlines()[0]}")


def run_alone(job: Callable[[str], Outcome], variant: str) -> Outcome:
    """In a process of its own, so that the peak of memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_with_peak, job, variant).result()


def _with_peak(job: Callable[[str], Outcome], variant: str) -> Outcome:
    outcome = job(variant)
    unit = 1 if sys.platform == "darwin" else 1024
    outcome.peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return outcome


def print_costs(work: str, custom: Outcome, stock: Outcome) -> None:
    """Times are medians without the first, which also reads the prompt or fills caches."""
    times = [statistics.median(each.seconds[1:] or each.seconds) * 1e3 for each in (custom, stock)]
    peaks = [each.peak_bytes / 2**20 for each in (custom, stock)]
    print(f"\n{'':<20}{CUSTOM:>10}{STOCK:>10}{'ratio':>8}")
    for title, (ours, theirs) in {f"ms per {work}": times, "peak memory, MiB": peaks}.items():
        print(f"{title:<20}{ours:>10.1f}{theirs:>10.1f}{ours / theirs:>8.2f}")
