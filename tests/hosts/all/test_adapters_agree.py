"""The full host and the stable adapter make the same of the same definitions and calls."""

import collections
import os
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def transcripts(python, built_library, tmp_path_factory):
    """For each adapter, the rows of transcript.py: a label, a verb and the details."""
    folder = tmp_path_factory.mktemp("transcripts")

    def transcript(adapter, setup):
        python(
            f"import sys, torch, transcript; {setup}; transcript.main(*sys.argv[1:])",
            folder / adapter,
            *map(built_library, ["signature_ops", "gradient_ops"]),
            cwd=HERE,
            env={**os.environ, "OPWRIGHT_TORCH_HOST": adapter},
        )
        return [line.split("\t") for line in (folder / adapter).read_text().splitlines()]

    brings_host = f"torch.ops.load_library({str(built_library('examples_torch'))!r})"
    return transcript("full", brings_host), transcript("stable", "pass")


def test_schemas_tags_values_gradients_and_errors_are_the_same(transcripts):
    differing = [
        (full, stable) for full, stable in zip(*transcripts, strict=True) if full != stable
    ]
    assert not differing, "\n\n".join(f"{full}\n{stable}" for full, stable in differing[:10])


def test_each_way_of_calling_has_many_results_and_errors(transcripts):
    calls = [(label.split()[1], verb) for label, verb, _ in transcripts[0] if verb != "has"]
    counts = collections.Counter(calls)
    assert all(counts[way, "gives"] >= 30 and counts[way, "raises"] >= 5 for way, _ in calls), (
        counts
    )
