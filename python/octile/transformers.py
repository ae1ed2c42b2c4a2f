"""Octile in Hugging Face Transformers. Importing this registers attn_implementation="octile"."""

import sys
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import sdpa_mask

from octile import dropin, nn
from octile._calls import run
from octile._native import UsageError

_RMS_NORMS = ("LlamaRMSNorm", "MistralRMSNorm", "MixtralRMSNorm", "Qwen2RMSNorm", "Qwen3RMSNorm", "Phi3RMSNorm")


def attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    **others: Any,
) -> tuple[Tensor, None]:
    """Padding and windows come in the mask. With none, several queries are causal from the first key."""
    if dropout != 0:
        raise UsageError(f"attention: dropout is {dropout}, which Octile lacks; call model.eval(), or set it to 0")
    for name in ("output_attentions", "head_mask", "position_bias", "sinks"):
        if others.get(name) is not None and others[name] is not False:
            raise UsageError(f"attention: Octile does not support {name}; use attn_implementation='eager'")
    if attention_mask is None and others.get("block_indices") is not None:
        raise UsageError("attention: Octile does not support block_indices; use attn_implementation='eager'")
    query, key, value = dropin.autocast(query, key, value)
    if query.dtype == torch.float32:
        raise UsageError("attention: the model is in float32; load it with dtype=torch.bfloat16, or use torch.autocast")
    named: dict[str, Any] = {"softmax_scale": scaling, "softcap": softcap, "lse": False}
    if attention_mask is not None:
        named["bias"] = dropin.as_bias(attention_mask[..., : key.shape[2]], query.dtype)
    elif query.shape[2] > 1 and (getattr(module, "is_causal", True) if is_causal is None else is_causal):
        named["causal"] = "top_left"
    if s_aux is not None:
        named["sinks"] = s_aux.float()
    return run("attention", tuple(each.transpose(1, 2) for each in (query, key, value)), named)["out"], None


def _mask(*args: Any, config: Any = None, **kwargs: Any) -> Tensor | None:
    """Transformers lets a model with attention of its own be loaded as "octile", and it would misread this mask."""
    code = sys.modules.get(type(config).__module__.replace(".configuration_", ".modeling_"))
    if hasattr(code, "create_causal_mask") and not hasattr(code, "ALL_ATTENTION_FUNCTIONS"):
        raise UsageError(
            f"attention: {config.model_type} models have attention of their own; use attn_implementation='eager'"
        )
    if getattr(config, "num_kv_shared_layers", 0):
        # Such layers may get only the last queries, and without a mask nothing says where those are.
        kwargs["allow_is_causal_skip"] = False
    return sdpa_mask(*args, config=config, **kwargs)


def _has_hooks(module: torch.nn.Module) -> bool:
    """Accelerate's, which fetch offloaded weights, replace `forward`."""
    hooks = (module._forward_pre_hooks, module._forward_hooks, module._backward_pre_hooks, module._backward_hooks)
    return any(hooks) or "forward" in vars(module)


def replace_norms(model: torch.nn.Module) -> int:
    """Puts Octile's modules, with the same parameters, in the place of the norms that it knows, and counts them.

    A norm that has hooks is left.
    """
    count = 0
    for parent in list(model.modules()):
        for name, old in parent.named_children():
            new: Any
            if _has_hooks(old):
                continue
            if type(old).__name__ in _RMS_NORMS:
                new = nn.RMSNorm(old.weight.shape, old.variance_epsilon, device="meta")
            elif type(old) is torch.nn.RMSNorm:
                new = nn.RMSNorm(old.normalized_shape, old.eps, old.elementwise_affine, device="meta")
            elif type(old) is torch.nn.LayerNorm:
                new = nn.LayerNorm(old.normalized_shape, old.eps, old.elementwise_affine, device="meta")
                new.bias = old.bias
            else:
                continue
            new.weight = old.weight
            setattr(parent, name, new.train(old.training))
            count += 1
    return count


AttentionInterface.register("octile", attention)
AttentionMaskInterface.register("octile", _mask)
