"""Whisper from transformers, with examples::attention or PyTorch's own attention."""

from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from transformers.masking_utils import sdpa_mask

DEFAULT_MODEL = "openai/whisper-tiny"
RATE = 16_000  # Samples per second, for every Whisper model.
CUSTOM = "opwright"
STOCK = "sdpa"


def attention(
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    scaling: float | None = None,
    dropout: float = 0.0,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    """examples::attention, in the form that transformers calls."""
    if attention_mask is not None or dropout != 0:
        raise NotImplementedError("examples::attention takes neither a mask nor dropout")
    # A single query is the newest token, which sees every key in the cache.
    causal = bool(module.is_causal) and query.size(2) > 1
    out = torch.ops.examples.attention(query, key, value, causal, scaling)
    return out.transpose(1, 2), None


transformers.AttentionInterface.register(CUSTOM, attention)
# This makes a mask only where `causal` cannot stand for it. Without it, padding would be ignored.
transformers.AttentionMaskInterface.register(CUSTOM, sdpa_mask)


class Recognizer:
    """A pretrained Whisper model, named as on the Hugging Face Hub or by its folder."""

    def __init__(self, name: str, implementation: str) -> None:
        """Raises OSError if the model cannot be had, and ValueError if it is not Whisper."""
        kind = transformers.AutoConfig.from_pretrained(name).model_type
        if kind != "whisper":
            raise ValueError(f"it is a {kind} model, not Whisper")
        self.processor: Any = transformers.WhisperProcessor.from_pretrained(name)
        loaded: Any = transformers.WhisperForConditionalGeneration.from_pretrained(
            name, attn_implementation=implementation, dtype=torch.float32, output_loading_info=True
        )
        self.model, report = loaded
        if report["missing_keys"]:
            raise ValueError(f"it lacks weights, such as {min(report['missing_keys'])}")

    def features(self, samples: NDArray[np.float32]) -> torch.Tensor:
        """The spectrogram of all the samples, padded to at least one window of 30 seconds."""
        extractor = self.processor.feature_extractor
        padded = np.pad(samples, (0, max(extractor.n_samples - len(samples), 0)))
        batch = extractor(padded, sampling_rate=RATE, truncation=False, return_tensors="pt")
        features: torch.Tensor = batch.input_features
        return features

    @torch.inference_mode()
    def encode(self, features: torch.Tensor) -> torch.Tensor:
        """The encoder's output for the first window."""
        window = features[..., : self.processor.feature_extractor.nb_max_frames]
        states: torch.Tensor = self.model.get_encoder()(window).last_hidden_state
        return states

    @torch.inference_mode()
    def tokens(self, features: torch.Tensor) -> list[int]:
        """The most likely token at each step."""
        # Whisper moves through a longer recording by the timestamps that it predicts.
        is_long = features.size(-1) > self.processor.feature_extractor.nb_max_frames
        tokens: list[int] = self.model.generate(features, return_timestamps=is_long)[0].tolist()
        return tokens

    def text(self, tokens: list[int]) -> str:
        """The transcript that `tokens` spell."""
        return str(self.processor.decode(tokens, skip_special_tokens=True)).strip()
