"""Fine-tunes for a few steps with the example ops, beside the stock model. Nothing is saved."""

import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import torch
from contest import CUSTOM, STOCK, Outcome, argument_parser, load, positive, print_costs, run_alone
from optimizer import AdamW

DEFAULT_TEXT = Path(__file__).parents[2] / "docs" / "guides" / "kernels.md"
LEARNING_RATE = 1e-4


def make_optimizer(model: Any, variant: str) -> torch.optim.Optimizer:
    return (AdamW if variant == CUSTOM else torch.optim.AdamW)(model.parameters(), LEARNING_RATE)


def train_step(model: Any, optimizer: torch.optim.Optimizer, ids: torch.Tensor) -> float:
    loss = model(ids, labels=ids, use_cache=False).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return float(loss.detach())


def finetune(name: str, text: str, steps: int, length: int, variant: str) -> Outcome:
    model, tokenizer = load(name, variant)
    ids = tokenizer(text, return_tensors="pt").input_ids[0]
    longest = min(len(ids), model.config.max_position_embeddings)
    if not 2 <= length <= longest:
        sys.exit(f"error: with this text and model, --tokens can be 2 to {longest}, not {length}")
    windows = ids.unfold(0, length, length)
    optimizer, outcome = make_optimizer(model.train(), variant), Outcome([], [])
    for step in range(steps):
        start = time.perf_counter()
        outcome.values.append(train_step(model, optimizer, windows[None, step % len(windows)]))
        outcome.seconds.append(time.perf_counter() - start)
        print(f"{variant}: step {step + 1} of {steps}, loss {outcome.values[-1]:.4f}", flush=True)
    return outcome


def main() -> None:
    parser = argument_parser(__doc__)
    about = "a file in UTF-8; default: a page of the manual"
    parser.add_argument("text", nargs="?", type=Path, default=DEFAULT_TEXT, help=about)
    parser.add_argument("--steps", type=positive, default=5, help="default: 5")
    parser.add_argument("--tokens", type=positive, default=512, help="per step; default: 512")
    arguments = parser.parse_args()
    try:
        text = arguments.text.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        sys.exit(f"error: cannot read {arguments.text} as UTF-8 text: {error}")
    job = partial(finetune, arguments.model, text, arguments.steps, arguments.tokens)
    custom, stock = run_alone(job, CUSTOM), run_alone(job, STOCK)
    gap = max(abs(a - b) for a, b in zip(custom.values, stock.values, strict=True))
    print(f"The losses are within {gap:.1e}.")
    print_costs("step", custom, stock)


if __name__ == "__main__":
    main()
