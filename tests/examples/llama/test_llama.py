import re
import sys
from collections import Counter

import contest
import export
import finetune
import generate
import pytest
import torch
import transformers
from contest import CUSTOM, DEFAULT_MODEL, STOCK, load
from optimizer import AdamW


@pytest.fixture
def models(folder):
    torch.manual_seed(0)
    return [load(folder, variant)[0] for variant in (CUSTOM, STOCK)]


@pytest.fixture
def run_main(monkeypatch, capfd, folder):
    def run(program, *arguments, alone=False):
        if not alone:  # A process of its own takes seconds to start.
            monkeypatch.setattr(program, "run_alone", contest._with_peak)
        monkeypatch.setattr(sys, "argv", ["main", "--model", folder, *map(str, arguments)])
        program.main()
        return capfd.readouterr().out

    return run


def assert_close(got, expected):
    torch.testing.assert_close(got, expected, rtol=0, atol=1e-3)


def test_a_training_step_uses_each_op(models):
    with torch.profiler.profile() as profile:
        finetune.train_step(models[0], AdamW(models[0].parameters()), torch.randint(256, (2, 9)))
    counts = Counter(event.name for event in profile.events())
    expected = {
        "rms_norm": 5,
        "rotary": 4,
        "swiglu": 2,
        "_attention": 2,
        "_cross_entropy": 1,
        "adamw": 1,
    }
    assert {name: counts[f"examples::{name}"] for name in expected} == expected
    assert not [name for name in counts if re.search("softmax|silu|rsqrt|scaled_dot|addcdiv", name)]


@torch.no_grad()
def test_logits_also_in_pieces_behind_a_cache(models):
    custom, stock = models
    ids, cache = torch.randint(256, (2, 150)), transformers.DynamicCache()
    expected = stock(ids).logits
    assert_close(custom(ids).logits, expected)
    pieces = [custom(piece, cache=cache).logits for piece in ids.split([70, 1, 79], 1)]
    assert_close(torch.cat(pieces, 1), expected)


def test_padding_is_right_at_the_end_and_refused_elsewhere(models):
    ids, mask = torch.randint(256, (2, 6)), torch.tensor([[1] * 6, [1] * 4 + [0] * 2])
    labels = ids.where(mask == 1, -100)
    assert_close(*(model(ids, mask, labels=labels).loss for model in models))
    with pytest.raises(NotImplementedError, match="padding only at the end"):
        models[0](ids, mask.flip(1))
    with pytest.raises(NotImplementedError, match="packed sequences"):
        models[0](ids[:1], position_ids=torch.tensor([[0, 1, 2, 0, 1, 2]]), use_cache=False)


def test_the_loss_and_the_weights_follow_the_stock_run(models):
    batches, runs = torch.randint(256, (3, 2, 70)), []
    for model, kind in zip(models, (AdamW, torch.optim.AdamW), strict=True):
        optimizer = kind(model.train().parameters(), 1e-2, eps=1e-5)
        runs.append([finetune.train_step(model, optimizer, ids) for ids in [*batches] * 2])
    assert runs[0][3] < runs[0][0] - 0.5
    assert_close(*runs)
    assert_close(*(model.state_dict() for model in models))


def test_adamw_keeps_wide_moments_and_counts_steps_by_parameter(examples):
    ours = [torch.randn(5000), torch.randn(3, 2).t(), torch.randn(7).bfloat16()]
    theirs = [param.float().clone() for param in ours]
    optimizers = AdamW(ours, 0.1), torch.optim.AdamW(theirs, 0.1)
    for step in range(3):
        for index, (own, other) in enumerate(zip(ours, theirs, strict=True)):
            own.grad = None if step == index else torch.randn_like(own)
            other.grad = None if step == index else own.grad.float()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours[:2], theirs[:2])
    torch.testing.assert_close(ours[2], theirs[2].bfloat16(), rtol=2e-2, atol=1e-2)
    torch.testing.assert_close(
        *(o.state[p[2]]["exp_avg_sq"] for o, p in zip(optimizers, (ours, theirs), strict=True))
    )


@pytest.mark.parametrize("saver", [AdamW, torch.optim.AdamW])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_adamw_resumes(examples, saver, dtype):
    params = [torch.ones(4, dtype=dtype), torch.ones(1, dtype=dtype)]
    params[0].grad = torch.full((4,), 0.3, dtype=dtype)
    first, second = saver(params), AdamW(params)
    first.step()
    second.load_state_dict(first.state_dict())
    saved, loaded = first.state[params[0]], second.state[params[0]]
    assert torch.equal(loaded["exp_avg_sq"], saved["exp_avg_sq"].float())
    second.step()
    assert (saved["step"], loaded["step"]) == (1, 2)


def test_onnx_runtime_takes_any_length(models, tmp_path):
    session = export.export(models[0], tmp_path / "llama.onnx")
    for length in (1, 37):
        ids = torch.randint(256, (1, length))
        (logits,) = session.run(None, {"ids": ids.numpy()})
        assert_close(torch.from_numpy(logits), models[1](ids).logits)


@pytest.mark.slow
def test_generate(run_main):
    printed = run_main(generate, "Hello", "--tokens", 20, alone=True)
    assert "The tokens are equal" in printed
    assert re.search(r"ms per token( +\d+\.\d+){3}\npeak memory, MiB( +\d+\.\d+){3}", printed)
    for arguments in (["", "--tokens", 1], ["Hello", "--tokens", 252]):
        with pytest.raises(SystemExit, match="the prompt has"):
            run_main(generate, *arguments)


def test_finetune_reads_text_as_it_is_saved(run_main, tmp_path):
    path, text, losses = tmp_path / "text.txt", "Grüße,\nand so on.\n" * 4, []
    for saved in (text.encode(), text.replace("\n", "\r\n").encode("utf-8-sig")):
        path.write_bytes(saved)
        printed = run_main(finetune, path, "--steps", 2, "--tokens", 30)
        losses.append(re.findall(r"step . of 2, loss (.*)", printed))
    assert len(losses[0]) == 4
    assert losses[0] == losses[1]
    with pytest.raises(SystemExit, match="--tokens can be 2 to 80, not 512"):
        run_main(finetune, path)
    path.write_bytes(text.encode("utf-16"))
    with pytest.raises(SystemExit, match="as UTF-8 text"):
        run_main(finetune, path)


def test_another_kind_of_model_is_refused(tmp_path):
    config = transformers.GPT2Config(n_embd=4, n_layer=1, n_head=1)
    transformers.GPT2LMHeadModel(config).save_pretrained(tmp_path)
    with pytest.raises(SystemExit, match="it is a gpt2 model, not Llama"):
        load(str(tmp_path), CUSTOM)


@pytest.mark.slow
@torch.no_grad()
def test_the_pretrained_model():
    try:
        (custom, tokenizer), (stock, _) = (load(DEFAULT_MODEL, v) for v in (CUSTOM, STOCK))
    except SystemExit as error:
        pytest.skip(str(error))
    ids = tokenizer(finetune.DEFAULT_TEXT.read_text(), return_tensors="pt").input_ids[:, :512]
    assert_close(custom(ids).logits, stock(ids).logits)
    prompt = generate.encode(tokenizer, generate.DEFAULT_PROMPT)
    assert torch.equal(
        *(m.generate(prompt, max_new_tokens=64, do_sample=False) for m in (custom, stock))
    )
