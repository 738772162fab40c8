"""torch.optim.AdamW on examples::adamw, which updates all parameters in one call."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch


def _moment_dtype(param: torch.Tensor) -> torch.dtype:
    return torch.promote_types(param.dtype, torch.float32)


class AdamW(torch.optim.Optimizer):
    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
    ) -> None:
        super().__init__(
            params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        )

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        if torch.cuda.is_available() and torch.cuda.is_current_stream_capturing():
            raise RuntimeError(
                "a CUDA graph cannot capture a step: each replay would be the same one"
            )
        for group in self.param_groups:
            # A parameter that has missed a step has another count, and so another call.
            calls = defaultdict(list)
            for param in group["params"]:
                if param.grad is not None:
                    state = self._advance(param)
                    tensors = param, param.grad, state["exp_avg"], state["exp_avg_sq"]
                    calls[state["step"], param.dtype, param.device].append(tensors)
            for (step, _, _), rows in calls.items():
                settings = group["lr"], *group["betas"], group["eps"], group["weight_decay"]
                torch.ops.examples.adamw(*zip(*rows, strict=True), step, *settings)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """The base class casts the moments to their parameter's dtype. Ours stay as they were."""
        super().load_state_dict(state_dict)
        for group, saved in zip(self.param_groups, state_dict["param_groups"], strict=True):
            for param, key in zip(group["params"], saved["params"], strict=True):
                if state := state_dict["state"].get(key):
                    self.state[param]["step"] = int(state["step"])
                    for name in ("exp_avg", "exp_avg_sq"):
                        moment = state[name].to(param.device, _moment_dtype(param), copy=True)
                        self.state[param][name] = moment

    def _advance(self, param: torch.Tensor) -> dict[str, Any]:
        state: dict[str, Any] = self.state[param]
        if not state:
            dtype = _moment_dtype(param)
            state["exp_avg"] = torch.zeros_like(param, dtype=dtype)
            state["exp_avg_sq"] = torch.zeros_like(param, dtype=dtype)
        state["step"] = state.get("step", 0) + 1
        return state
