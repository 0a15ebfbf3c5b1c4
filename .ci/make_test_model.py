# /// script
# requires-python = ">=3.11"
# dependencies = ["gguf", "huggingface_hub", "ml_dtypes", "numpy", "safetensors"]
# ///
"""Write SmolLM2-135M-Instruct as a GGUF file, for the tests that run llama-server.

usage: uv run --script .ci/make_test_model.py FILE
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (numpy cannot read bfloat16 without it)
import numpy as np
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

source = Path(snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "model.safetensors"]))
config, tokenizer = (json.loads((source / f"{name}.json").read_text("utf-8")) for name in ("config", "tokenizer"))
heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
target = Path(sys.argv[1])
target.parent.mkdir(parents=True, exist_ok=True)

out = gguf.GGUFWriter(target.with_suffix(".part"), "llama")
out.add_context_length(config["max_position_embeddings"])
out.add_embedding_length(config["hidden_size"])
out.add_block_count(config["num_hidden_layers"])
out.add_feed_forward_length(config["intermediate_size"])
out.add_head_count(heads["q_proj"])
out.add_head_count_kv(heads["k_proj"])
out.add_layer_norm_rms_eps(config["rms_norm_eps"])
out.add_rope_freq_base(config["rope_theta"])

special = {token["content"] for token in tokenizer["added_tokens"]}
tokens = sorted(vocabulary := tokenizer["model"]["vocab"], key=vocabulary.get)
out.add_tokenizer_model("gpt2")
out.add_tokenizer_pre("smollm")
out.add_token_list(tokens)
out.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
out.add_add_bos_token(False)
gguf.SpecialVocab(source, load_merges=True).add_to_gguf(out)

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
for name, stored in load_file(source / "model.safetensors").items():
    weight, ours = stored.astype(np.float32), names.get_name(name, try_suffixes=(".weight",))
    if count := heads.get(name.split(".")[-2]):
        # The two halves of each head's rotary embedding lie apart here, and in pairs for llama.cpp.
        weight = weight.reshape(count, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)
    if weight.ndim == 1:
        out.add_tensor(ours, weight)
    else:
        eight_bits = gguf.GGMLQuantizationType.Q8_0
        out.add_tensor(ours, gguf.quants.quantize(weight, eight_bits), raw_dtype=eight_bits)

out.write_header_to_file()
out.write_kv_data_to_file()
out.write_tensors_to_file()
out.close()
target.with_suffix(".part").rename(target)
