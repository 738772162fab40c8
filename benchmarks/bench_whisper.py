"""Whisper on examples::attention against the stock model."""

import sys
from collections.abc import Iterator
from functools import partial

import torch
import transformers
from measure import SOURCE_DIR, Row, built_library, interleaved

EXAMPLE_DIR = SOURCE_DIR / "examples" / "whisper"
sys.path.insert(0, str(EXAMPLE_DIR))

from audio import read_wav  # noqa: E402
from recognizer import CUSTOM, DEFAULT_MODEL, RATE, STOCK, Recognizer  # noqa: E402


def rows() -> Iterator[Row]:
    torch.ops.load_library(built_library("examples_torch"))  # type: ignore[no-untyped-call]
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        models = {name: Recognizer(DEFAULT_MODEL, name) for name in (CUSTOM, STOCK)}
    except OSError:
        print(f"Skipping Whisper, because {DEFAULT_MODEL} cannot be downloaded", file=sys.stderr)
        return
    features = models[STOCK].features(read_wav(EXAMPLE_DIR / "speech.wav", RATE))
    for work, method, target in [
        ("whisper-tiny, encoder", Recognizer.encode, 1.0),
        ("whisper-tiny, transcription", Recognizer.tokens, None),
    ]:
        functions = {name: partial(method, model, features) for name, model in models.items()}
        times = interleaved(functions, rounds=9)
        yield Row(work, times[CUSTOM], "with sdpa", times[STOCK], target)
