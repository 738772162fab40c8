"""Transcribes a WAV file with Whisper on examples::attention, beside the stock model."""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
import transformers
from audio import AudioError, read_wav
from recognizer import CUSTOM, DEFAULT_MODEL, RATE, STOCK, Recognizer

HERE = Path(__file__).resolve().parent


def parse_arguments() -> argparse.Namespace:
    build_dir = Path(os.environ.get("OPWRIGHT_BUILD_DIR", HERE.parents[1] / "build" / "dev"))
    suffix = "dylib" if sys.platform == "darwin" else "so"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "wav", nargs="?", type=Path, default=HERE / "speech.wav", help="default: speech.wav"
    )
    parser.add_argument(
        "--model", help=f"a name on the Hugging Face Hub, or a folder; default: {DEFAULT_MODEL}"
    )
    parser.add_argument(
        "--library",
        type=Path,
        default=build_dir / "lib" / f"libexamples_torch.{suffix}",
        help="the built example ops; default: those of ./dev build",
    )
    parser.add_argument("--rounds", type=int, default=3, help="runs to time; default: 3")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def print_times(
    work: str, run: Callable[[Recognizer], object], models: list[Recognizer], rounds: int
) -> None:
    """Prints each model's median time. They take turns, so that both see the same noise."""
    times: list[list[float]] = [[] for _ in models]
    for _ in range(rounds):
        for model, seconds in zip(models, times, strict=True):
            start = time.perf_counter()
            run(model)
            seconds.append(time.perf_counter() - start)
    custom, stock = map(statistics.median, times)
    print(f"{work:<14}{custom * 1e3:>9.0f} ms{stock * 1e3:>9.0f} ms{stock / custom:>10.2f}")


def compare(custom: Recognizer, stock: Recognizer, features: torch.Tensor, rounds: int) -> None:
    tokens, stock_tokens = custom.tokens(features), stock.tokens(features)
    print(f"opwright: {custom.text(tokens)}")
    print(f"stock:    {stock.text(stock_tokens)}")
    gap = (custom.encode(features) - stock.encode(features)).abs().max()
    verdict = "are equal" if tokens == stock_tokens else "differ"
    print(f"The tokens {verdict}, and the encoder's outputs are within {gap:.1e}.\n")

    print(f"{'':<14}{'opwright':>12}{'stock':>12}{'speed-up':>10}")
    print_times("encoder", lambda model: model.encode(features), [custom, stock], rounds)
    print_times("transcription", lambda model: model.tokens(features), [custom, stock], rounds)


def main() -> None:
    arguments = parse_arguments()
    if not arguments.library.is_file():
        sys.exit(f"error: there is no {arguments.library}; run ./dev build examples_torch")
    try:
        samples = read_wav(arguments.wav, RATE)
    except AudioError as error:
        sys.exit(f"error: {error}")
    torch.ops.load_library(arguments.library)  # type: ignore[no-untyped-call]
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]

    name = arguments.model or DEFAULT_MODEL
    try:
        custom, stock = Recognizer(name, CUSTOM), Recognizer(name, STOCK)
    except (OSError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        if arguments.model or not isinstance(error, OSError):
            sys.exit(f"error: cannot load {name}: {reason}")
        print(f"Skipping Whisper, because {name} cannot be downloaded: {reason}")
        return

    print(f"{name} on {arguments.wav.name} ({len(samples) / RATE:.1f} s)")
    compare(custom, stock, custom.features(samples), arguments.rounds)


if __name__ == "__main__":
    main()
