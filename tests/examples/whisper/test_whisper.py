import os
import subprocess
import sys
from collections import Counter

import main
import numpy as np
import pytest
import soundfile
import torch
import transformers
from audio import read_wav
from recognizer import CUSTOM, DEFAULT_MODEL, RATE, STOCK, Recognizer
from scipy.signal import resample_poly

WORDS = "leisure to consider how much there might be"


@pytest.fixture(scope="module")
def stock():
    try:
        return Recognizer(DEFAULT_MODEL, STOCK)
    except OSError as error:
        pytest.skip(f"{DEFAULT_MODEL} cannot be downloaded: {error}")


@pytest.fixture(scope="module")
def custom(stock, examples):
    return Recognizer(DEFAULT_MODEL, CUSTOM)


@pytest.fixture(scope="module")
def features(stock, recording):
    return stock.features(read_wav(recording, RATE))


@pytest.fixture
def run_main(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["main.py", "--rounds=1", *map(str, arguments)])
        main.main()
        return capsys.readouterr().out

    return run


def with_op_counts(function, *arguments):
    with torch.profiler.profile() as profile:
        result = function(*arguments)
    return result, Counter(event.name for event in profile.events())


def test_encoder_agrees_with_the_stock_model(custom, stock, features):
    states, calls = with_op_counts(custom.encode, features)
    expected, stock_calls = with_op_counts(stock.encode, features)
    assert states.shape == (1, 1500, 384)
    torch.testing.assert_close(states, expected, rtol=0, atol=1e-3)

    layers = custom.model.config.encoder_layers
    assert calls["examples::attention"] == layers
    assert calls["aten::scaled_dot_product_attention"] == 0
    assert stock_calls["examples::attention"] == 0
    assert stock_calls["aten::scaled_dot_product_attention"] == layers


def test_tokens_equal_the_stock_models(custom, stock, features):
    tokens, calls = with_op_counts(custom.tokens, features)
    assert tokens == stock.tokens(features)
    assert WORDS in custom.text(tokens)
    # Each token takes a self-attention and a cross-attention in every layer of the decoder.
    assert calls["examples::attention"] >= 2 * custom.model.config.decoder_layers * len(tokens)
    assert calls["aten::scaled_dot_product_attention"] == 0


def test_decoder_is_causal(custom, stock, features):
    tokens = torch.arange(1000, 1020)[None]
    with torch.inference_mode():
        logits = [r.model(features, decoder_input_ids=tokens).logits for r in (custom, stock)]
    torch.testing.assert_close(*logits, rtol=0, atol=1e-2)


def test_padding_is_refused_not_ignored(custom):
    with pytest.raises(NotImplementedError, match="neither a mask nor dropout"):
        custom.model.get_decoder()(torch.tensor([[1, 2]]), attention_mask=torch.tensor([[0, 1]]))


def test_speech_after_the_first_window_is_transcribed(custom, recording):
    speech = read_wav(recording, RATE)
    samples = np.concatenate([speech, np.zeros(25 * RATE, np.float32), speech])
    assert custom.text(custom.tokens(custom.features(samples))).count(WORDS) == 2


@pytest.mark.slow
def test_program_with_a_stereo_file_and_a_model_folder(run_main, stock, recording, tmp_path):
    stock.model.save_pretrained(tmp_path)
    stock.processor.save_pretrained(tmp_path)
    samples = resample_poly(read_wav(recording, RATE), 44100, RATE)
    soundfile.write(tmp_path / "cd.wav", np.stack([samples, samples / 2], axis=1), 44100, "PCM_24")
    output = run_main(tmp_path / "cd.wav", "--model", tmp_path)
    assert output.count(WORDS) == 2
    assert "The tokens are equal" in output
    assert output.count(" ms") == 4


def test_program_refuses_bad_input(run_main, tmp_path):
    with pytest.raises(SystemExit, match=r"error: cannot read .*absent\.wav"):
        run_main(tmp_path / "absent.wav")
    with pytest.raises(SystemExit, match=r"error: there is no .*absent\.so"):
        run_main("--library", tmp_path / "absent.so")
    with pytest.raises(SystemExit, match="error: cannot load"):
        run_main("--model", tmp_path)
    transformers.BertConfig().save_pretrained(tmp_path)
    with pytest.raises(SystemExit, match="it is a bert model, not Whisper"):
        run_main("--model", tmp_path)


@pytest.mark.slow
def test_program_goes_on_without_the_default_model(tmp_path):
    offline = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    result = subprocess.run(
        [sys.executable, main.__file__], env=offline, capture_output=True, text=True, check=True
    )
    assert f"{DEFAULT_MODEL} cannot be downloaded" in result.stdout
