"""A pretrained Llama-type model with Octile's norms and attention. Without the hub, it has random weights."""

import copy
import warnings

import pytest
import torch
from support import error

import octile

transformers = pytest.importorskip("transformers")
pytest.importorskip("octile.transformers")

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def model_and_prompts():
    try:
        model = transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
        tokenizer = transformers.AutoTokenizer.from_pretrained(NAME, padding_side="left")
    except OSError as failure:
        warnings.warn(f"{NAME} could not be loaded, so the model has random weights: {failure}", stacklevel=1)
        sizes = {"hidden_size": 128, "intermediate_size": 256, "num_attention_heads": 4, "num_key_value_heads": 2}
        model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=500, num_hidden_layers=2, **sizes))
        mask = torch.arange(20) >= torch.tensor([[0], [12]])
        return model.eval(), {"input_ids": torch.randint(500, (2, 20)), "attention_mask": mask.long()}
    prompts = [
        "The river rises in the hills, and after a long way through the plain it comes at last to the",
        "Two and two are",
    ]
    return model, dict(tokenizer(prompts, return_tensors="pt", padding=True))


@torch.no_grad()
def test_logits_are_as_near_to_f32_as_the_models_own_in_f16(model_and_prompts, device):
    exact, prompts = model_and_prompts
    usual = copy.deepcopy(exact).to(device, torch.float16)
    own = copy.deepcopy(usual)
    own.set_attn_implementation("octile")
    assert octile.transformers.replace_norms(own) == 2 * exact.config.num_hidden_layers + 1

    def logits(model):
        """Of a prompt with no mask, of a padded batch, and of ten steps that read the cache."""
        given = {name: each.to(model.device) for name, each in prompts.items()}
        tokens = given["input_ids"][:1]
        cache = model(tokens[:, :-10], use_cache=True).past_key_values
        steps = torch.cat([model(token, past_key_values=cache).logits for token in tokens[:, -10:].split(1, 1)])
        return [
            each.cpu() for each in (model(tokens).logits, model(**given).logits[given["attention_mask"] == 1], steps)
        ]

    before = sum(octile.counters().values())
    for found, usually, expected in zip(logits(own), logits(usual), logits(exact), strict=True):
        assert error(found, expected) < 2 * error(usually, expected) + 1e-4
    assert sum(octile.counters().values()) >= before + 4


@torch.no_grad()
def test_the_fp8_pass_finds_each_layers_norms_and_gate():
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 2, "num_hidden_layers": 2}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=100, use_cache=False, **sizes)).eval()
    tokens = torch.randint(100, (1, 12))
    module, report = octile.fp8.rewrite(torch.export.export(model, (tokens,)))
    layer = [("residual + rms_norm", "fp8", 1), ("silu_mul", "fp8", 1)]
    expected = [
        ("rms_norm", "left", 0),
        *layer,
        ("residual + rms_norm", "fp8", 3),
        *layer,
        ("residual + rms_norm", "fused", 0),
    ]
    assert [(entry.pattern, entry.outcome, entry.linears) for entry in report.entries] == expected
    assert error(module(tokens).logits, model(tokens).logits) < 0.05


def test_a_model_in_f32_trains_under_autocast_and_is_refused_without(device):
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 2, "num_hidden_layers": 1}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=100, **sizes)).to(device)
    tokens = torch.randint(100, (2, 20), device=device)

    def gradient():
        with torch.autocast(device, torch.float16):
            loss = model(tokens, labels=tokens).loss
        return torch.autograd.grad(1024 * loss, model.model.layers[0].self_attn.k_proj.weight)[0]

    expected = gradient()
    model.set_attn_implementation("octile")
    assert error(gradient(), expected) < 5e-3
    with pytest.raises(octile.UsageError, match="load it with dtype"):
        model(tokens)


def test_a_model_with_attention_of_its_own_is_refused():
    config = transformers.BloomConfig(vocab_size=100, hidden_size=64, n_layer=1, n_head=4)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="octile")
    with pytest.raises(octile.UsageError, match="bloom models have attention of their own"):
        model(torch.randint(100, (1, 12)))


def test_a_norm_with_a_hook_is_left():
    model = torch.nn.Sequential(torch.nn.LayerNorm(8, elementwise_affine=False), torch.nn.RMSNorm(8))
    model[1].register_forward_hook(lambda module, inputs, y: -y)
    expected = model(x := torch.randn(3, 8))
    assert octile.transformers.replace_norms(model) == 1 and not model[0].elementwise_affine
    assert error(model(x), expected) < 1e-5


@pytest.mark.parametrize("name", ["dropout", "position_bias", "sinks", "block_indices"])
def test_what_is_not_supported_is_refused_by_name(name):
    with pytest.raises(octile.UsageError, match=name):
        octile.transformers.attention(None, *torch.zeros(3, 1, 1, 4, 8), None, **{name: torch.ones(1)})


@torch.no_grad()
def test_layers_that_see_only_the_last_queries_stay_causal():
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 2, "num_key_value_heads": 2}
    sizes |= {"vocab_size": 100, "vocab_size_per_layer_input": 100, "head_dim": 32, "global_head_dim": 32}
    layers = {"num_hidden_layers": 2, "num_kv_shared_layers": 1, "layer_types": ["full_attention"] * 2}
    model = transformers.Gemma4ForCausalLM(transformers.Gemma4TextConfig(**sizes, **layers)).half().eval()
    tokens = torch.randint(100, (1, 12))
    expected = model(tokens).logits[:, -3:]
    model.set_attn_implementation("octile")
    assert error(model(tokens, logits_to_keep=3).logits, expected) < 5e-3
