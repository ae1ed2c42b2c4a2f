"""What the FP8 pass does to a language model's perplexity on text.txt: python -m bench.pytorch.perplexity

It needs Transformers and the model's hub, and no GPU. The text is model-written, so that no model has learnt it.
"""

import argparse
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import octile


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name on the hub, or a folder")
    name = parser.parse_args().model
    torch.set_grad_enabled(False)
    torch.backends.mkldnn.enabled = False  # Its FP8 product is hundreds of times slower on most CPUs.
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32, use_cache=False)
    text = " ".join(Path(__file__).with_name("text.txt").read_text().split())
    tokens = AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids
    rewritten, report = octile.fp8.rewrite(torch.export.export(model, (tokens,)))
    print(f"{str(report).splitlines()[-1]}; {sum(entry.linears for entry in report.entries)} linear layers in FP8")
    for title, each in (("f32", model), ("with the pass", rewritten)):
        loss = torch.nn.functional.cross_entropy(each(tokens).logits[0, :-1], tokens[0, 1:])
        print(f"{title}: perplexity {float(loss.exp()):.2f} over {tokens.numel() - 1} tokens")


if __name__ == "__main__":
    main()
