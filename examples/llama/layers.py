"""Puts the example ops in the place of a Llama model's own layers. The weights stay as they are."""

from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import Tensor
from transformers.masking_utils import causal_mask_function
from transformers.models.llama.modeling_llama import LlamaAttention, LlamaMLP, LlamaRMSNorm

ops = torch.ops.examples


class Norm(LlamaRMSNorm):
    def forward(self, x: Tensor) -> Any:
        return ops.rms_norm(x, self.weight, self.variance_epsilon)


class MLP(LlamaMLP):
    def forward(self, x: Tensor) -> Any:
        return self.down_proj(ops.swiglu(self.gate_proj(x), self.up_proj(x)))


class Attention(LlamaAttention):
    def forward(
        self,
        hidden_states: Tensor,
        position_embeddings: tuple[Tensor, Tensor],
        attention_mask: Tensor | None = None,
        cache: transformers.Cache | None = None,
        **_: Any,
    ) -> tuple[Tensor, None]:
        if attention_mask is not None:
            raise NotImplementedError("examples::attention takes no mask")
        batch, length = hidden_states.shape[:2]
        size, group = self.head_dim, self.num_key_value_groups
        heads = (batch, length, -1, size)
        q = ops.rotary(self.q_proj(hidden_states).view(heads), *position_embeddings)
        k = ops.rotary(self.k_proj(hidden_states).view(heads), *position_embeddings).transpose(1, 2)
        v = self.v_proj(hidden_states).view(heads).transpose(1, 2)
        if cache is not None:
            k, v = cache.update(k, v, self.layer_idx)
        # The heads that share a key become adjacent queries, so no key is repeated.
        groups = q.view(batch, length, -1, group, size).transpose(1, 2).flatten(2, 3)
        out = ops.attention(groups, k, v, True, self.scaling, group, k.size(2) - length)
        out = out.view(batch, -1, length, group * size).transpose(1, 2).flatten(2)
        return self.o_proj(out), None


def require_plain_mask(
    *,
    q_length: int,
    kv_length: int,
    q_offset: int,
    mask_function: Callable[..., Any],
    attention_mask: Tensor | None,
    **_: Any,
) -> None:
    """Stands in for making a mask. Padding at the end is hidden from every token anyway."""
    if mask_function is not causal_mask_function or q_offset + q_length != kv_length:
        raise NotImplementedError("these layers take neither packed sequences nor a static cache")
    if attention_mask is not None and (attention_mask[:, 1:] > attention_mask[:, :-1]).any():
        raise NotImplementedError("these layers take padding only at the end of a sequence")


def halve_angles(
    _module: object, _inputs: object, angles: tuple[Tensor, ...]
) -> tuple[Tensor, ...]:
    """The stock model has each angle twice, once for each half of a head."""
    return tuple(each[..., : each.size(-1) // 2] for each in angles)


def next_token_loss(
    logits: Tensor,
    labels: Tensor,
    num_items_in_batch: Tensor | None = None,
    ignore_index: int = -100,
    shift_labels: Tensor | None = None,
    **_: Any,
) -> Tensor:
    if shift_labels is None:
        shift_labels = torch.nn.functional.pad(labels[..., 1:], (0, 1), value=ignore_index)
    losses: Tensor = ops.cross_entropy(logits, shift_labels, ignore_index).float()
    counted = (shift_labels != ignore_index).sum()
    return losses.sum() / (counted if num_items_in_batch is None else num_items_in_batch)


def use_example_ops(model: Any) -> None:
    """Changes a LlamaForCausalLM in place. Raises ValueError if the ops do not fit it."""
    config = model.config
    if not isinstance(model, transformers.LlamaForCausalLM):
        raise ValueError(f"it is a {config.model_type} model, not Llama")
    if config.hidden_act != "silu" or config.attention_dropout != 0:
        raise ValueError("the ops need the activation silu, and attention without dropout")
    replacements = {LlamaRMSNorm: Norm, LlamaMLP: MLP, LlamaAttention: Attention}
    for module in model.modules():
        module.__class__ = replacements.get(type(module), type(module))
    model.model.rotary_emb.register_forward_hook(halve_angles)
    model.loss_function = next_token_loss
    transformers.AttentionMaskInterface.register("opwright", require_plain_mask)
    config._attn_implementation = "opwright"
