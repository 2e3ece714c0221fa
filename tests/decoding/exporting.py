"""A decoder of `transformers` as ONNX with its cache, and that library's own greedy tokens."""

import torch
from transformers import DynamicCache


def _tensors(cache):
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


class _WithCache(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids, mask, past):
        cache = DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.model(input_ids=ids, attention_mask=mask, past_key_values=cache).logits
        return logits, *_tensors(cache)


@torch.no_grad()
def export(model, path):
    earlier, new = torch.arange(5)[None], torch.arange(3)[None]
    past = [tensor.contiguous() for tensor in _tensors(model.eval()(earlier).past_key_values)]
    names = [f"{place // 2}.{('key', 'value')[place % 2]}" for place in range(len(past))]
    torch.onnx.export(
        _WithCache(model).eval(),
        (new, torch.ones(1, 8, dtype=torch.int64), past),
        path,
        input_names=["input_ids", "attention_mask", *(f"past.{name}" for name in names)],
        output_names=["logits", *(f"present.{name}" for name in names)],
        dynamic_shapes=({1: "new"}, {1: "total"}, [{2: "past"} for _ in past]),
        verbose=False,
    )
    return path


@torch.no_grad()
def greedy(model, prompt, count):
    """The new ids, each from a pass with no cache."""
    ids = list(prompt)
    for _ in range(count):
        ids.append(int(model.eval()(torch.tensor([ids]), use_cache=False).logits[0, -1].argmax()))
    return ids[len(prompt) :]
