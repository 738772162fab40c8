"""SmolLM2 on the example ops against the stock model, eager and compiled."""

import contextlib
import io
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
import transformers
from measure import SOURCE_DIR, Row, interleaved
from peers import vectorise_inductor

sys.path.insert(0, str(SOURCE_DIR / "examples" / "llama"))

import finetune
import generate
from contest import CUSTOM, DEFAULT_MODEL, STOCK, Outcome, load, run_alone

COMPILED = "compiled"
TOKENS = 512
NEW_TOKENS = 32
TARGET = 0.9


def product_seconds(function: Callable[[], object]) -> float:
    """The time of one call that is PyTorch's own matrix products."""
    with torch.profiler.profile() as profile:
        function()
    events = profile.key_averages()
    return (
        float(sum(e.cpu_time_total for e in events if e.key in ("aten::mm", "aten::addmm"))) / 1e6
    )


def compare(work: str, functions: dict[str, Callable[[], object]], count: int) -> Iterator[Row]:
    functions[COMPILED]()
    times = {name: seconds / count for name, seconds in interleaved(functions, rounds=7).items()}
    yield Row(work, times[CUSTOM], "stock, eager", times[STOCK], TARGET)
    yield Row(work, times[CUSTOM], "stock, compiled", times[COMPILED])
    products = sorted(product_seconds(functions[CUSTOM]) for _ in range(3))[1] / count
    yield Row(f"{work}: PyTorch's matrix products", products, "all of it", times[CUSTOM])


def continue_text(model: Any, ids: torch.Tensor, cache: transformers.Cache) -> None:
    """Generates behind a prompt that the cache holds, but for its last token."""
    tokens = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}
    model.generate(ids, cache=cache, do_sample=False, **tokens)
    cache.crop(-NEW_TOKENS)


def quiet_finetune(text: str, variant: str) -> Outcome:
    with contextlib.redirect_stdout(io.StringIO()):
        return finetune.finetune(DEFAULT_MODEL, text, 3, TOKENS, variant)


def rows() -> Iterator[Row]:
    try:
        tokenizer = load(DEFAULT_MODEL, STOCK)[1]
    except SystemExit as error:
        print(f"Skipping SmolLM2: {error}", file=sys.stderr)
        return
    text = finetune.DEFAULT_TEXT.read_text()
    step = f"SmolLM2, a training step of {TOKENS} tokens"
    ours, stock = (run_alone(partial(quiet_finetune, text), v).peak_bytes for v in (CUSTOM, STOCK))
    yield Row(f"{step}: peak memory", ours, "stock, eager", stock, TARGET, "B")

    vectorise_inductor()
    models = {variant: load(DEFAULT_MODEL, variant)[0] for variant in (CUSTOM, STOCK, COMPILED)}
    models[COMPILED].forward = torch.compile(models[COMPILED].forward)

    prompt = generate.encode(tokenizer, generate.DEFAULT_PROMPT)
    functions: dict[str, Callable[[], object]] = {}
    for variant, model in models.items():
        with torch.no_grad():
            cache = model(prompt[:, :-1]).cache
        functions[variant] = partial(continue_text, model, prompt, cache)
    yield from compare("SmolLM2, a generated token", functions, NEW_TOKENS)

    ids = tokenizer(text, return_tensors="pt").input_ids[:, :TOKENS]
    for variant, model in models.items():
        optimizer = finetune.make_optimizer(model.train(), variant)
        functions[variant] = partial(finetune.train_step, model, optimizer, ids)
    yield from compare(step, functions, 1)
