"""Generates text with the example ops, beside the stock model."""

import itertools
import sys
import time
from functools import partial
from typing import Any

import torch
import transformers
from contest import CUSTOM, STOCK, Outcome, argument_parser, load, positive, print_costs, run_alone

DEFAULT_PROMPT = "Why is the sky blue?"


class TimedStreamer(transformers.TextStreamer):
    """Prints the text as it comes, and notes when the prompt and each token came."""

    def __init__(self, tokenizer: Any) -> None:
        super().__init__(tokenizer, skip_prompt=True, skip_special_tokens=True)
        self.times: list[float] = []

    def put(self, value: torch.Tensor) -> None:
        self.times.append(time.perf_counter())
        super().put(value)  # type: ignore[no-untyped-call]


def encode(tokenizer: Any, prompt: str) -> Any:
    if tokenizer.chat_template is None:
        return tokenizer(prompt, return_tensors="pt").input_ids
    chat = [{"role": "user", "content": prompt}]
    return tokenizer.apply_chat_template(
        chat, add_generation_prompt=True, return_tensors="pt"
    ).input_ids


def generate(name: str, prompt: str, count: int, variant: str) -> Outcome:
    print(f"{variant}: ", end="", flush=True)
    model, tokenizer = load(name, variant)
    ids, streamer = encode(tokenizer, prompt), TimedStreamer(tokenizer)
    room = model.config.max_position_embeddings
    if not 0 < ids.size(1) <= room - count:
        sys.exit(
            f"error: the prompt has {ids.size(1)} tokens, but needs 1 to {room} with the answer"
        )
    tokens = model.generate(ids, max_new_tokens=count, do_sample=False, streamer=streamer)
    seconds = [end - start for start, end in itertools.pairwise(streamer.times)]
    return Outcome(tokens[0, ids.size(1) :].tolist(), seconds)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("prompt", nargs="?", default=DEFAULT_PROMPT, help="default: %(default)s")
    parser.add_argument("--tokens", type=positive, default=64, help="at most; default: 64")
    arguments = parser.parse_args()
    job = partial(generate, arguments.model, arguments.prompt, arguments.tokens)
    custom, stock = run_alone(job, CUSTOM), run_alone(job, STOCK)
    print(f"The tokens {'are equal' if custom.values == stock.values else 'differ'}.")
    print_costs("token", custom, stock)


if __name__ == "__main__":
    main()
