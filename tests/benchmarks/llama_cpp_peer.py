"""llama.cpp as a peer: a Llama's published files as GGUF, and a model that runs them.

It needs `gguf`, and `llama-cpp-python` as pip builds it for this CPU.
"""

import numpy as np

from ynnviz.zoo.language.config import read_config
from ynnviz.zoo.language.files import ModelFiles

KINDS = {8: "Q8_0", 4: "Q4_0"}


def write_gguf(name, path):
    """The float32 model. It is given ids, so the file has no tokenizer."""
    import gguf
    from safetensors.numpy import load_file

    files = ModelFiles(name)
    settings = files.settings("config.json")
    config = read_config(settings)
    assert settings["model_type"] == "llama" and not settings.get("rope_scaling"), "only a plain Llama"
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocabulary)
    writer.add_context_length(config.context)
    writer.add_block_count(config.layers)
    writer.add_embedding_length(config.width)
    writer.add_feed_forward_length(config.hidden)
    writer.add_head_count(config.heads)
    writer.add_head_count_kv(config.shared_heads)
    writer.add_layer_norm_rms_eps(config.epsilon)
    writer.add_rope_dimension_count(config.depth)
    writer.add_rope_freq_base(float(config.frequencies[1]) ** (-config.depth / 2))
    # A rotated pair is two neighbours in GGUF, and half a head apart in the published files.
    paired = np.arange(config.depth).reshape(2, -1).T.ravel()
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.layers)
    for file in files.weight_files():
        for key, weights in load_file(file).items():
            if key.endswith(("q_proj.weight", "k_proj.weight")):
                weights = weights.reshape(-1, config.depth, config.width)[:, paired].reshape(weights.shape)
            writer.add_tensor(names.get_name(key, try_suffixes=[".weight"]), weights.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def quantize_gguf(source, path, bits):
    import llama_cpp

    options = llama_cpp.llama_model_quantize_default_params()
    options.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{KINDS[bits]}")
    if llama_cpp.llama_model_quantize(bytes(source), bytes(path), options):
        raise RuntimeError(f"llama.cpp could not quantize {source}")


class LlamaCpp:
    def __init__(self, path, threads, logits_all=False):
        from llama_cpp import Llama

        self.model = Llama(
            str(path),
            n_ctx=2048,
            n_threads=threads,
            n_threads_batch=threads,
            logits_all=logits_all,
            verbose=False,
        )

    def rewind(self, length):
        self.model.n_tokens = length

    def read_up_to(self, ids, length):
        self.model.eval(ids[self.model.n_tokens : length])

    def logits(self, ids):
        self.rewind(0)
        self.model.eval(ids)
        return self.model.scores[: len(ids)]
