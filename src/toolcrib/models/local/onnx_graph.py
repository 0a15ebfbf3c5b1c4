"""Safetensors weights of the Llama family as an 8-bit graph of ONNX Runtime's own transformer operators."""

import json
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import ml_dtypes  # noqa: F401  (numpy cannot read bfloat16 without it)
import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper
from safetensors import safe_open

FORMAT = 1
"""Raised whenever the files that `convert` writes change."""

_BLOCK = 256
"""How many weights share a scale, where the width of a matrix allows."""
_ROWS_AT_ONCE = 256
_PAGE = 4096


@dataclass(frozen=True, slots=True)
class Shape:
    layers: int
    width: int
    heads: int
    kv_heads: int
    head_width: int
    positions: int

    @staticmethod
    def of(config: dict[str, Any]) -> "Shape":
        width, heads = config["hidden_size"], config["num_attention_heads"]
        kv_heads, head_width = config.get("num_key_value_heads") or heads, config.get("head_dim") or width // heads
        return Shape(config["num_hidden_layers"], width, heads, kv_heads, head_width, config["max_position_embeddings"])


def is_supported(config: dict[str, Any]) -> bool:
    departures = ("rope_scaling", "attention_bias", "mlp_bias", "use_sliding_window", "quantization_config")
    return (
        config.get("model_type") in ("llama", "smollm3")
        and config.get("hidden_act") == "silu"
        and "rope_theta" in config
        and not any(map(config.get, departures))
        and config["hidden_size"] % 32 == config["intermediate_size"] % 32 == 0
    )


def convert(source: Path, target: Path, on_progress: Callable[[float], None]) -> None:
    """Writes `model.onnx` with its weights, and `embeddings.npy`. Only one matrix is in memory at a time."""
    config = json.loads((source / "config.json").read_bytes())
    shape = Shape.of(config)
    with (target / "weights.bin").open("wb") as weights:
        graph = _Graph(source, weights, config["rms_norm_eps"])
        np.save(target / "embeddings.npy", graph.read("model.embed_tokens").astype(np.float16))
        steps = np.arange(0, shape.head_width, 2) / shape.head_width
        angles = np.outer(np.arange(shape.positions), config["rope_theta"] ** -steps)
        rotation = [graph.constant(wave(angles).astype(np.float32)) for wave in (np.cos, np.sin)]
        state = "embedded"
        for layer, rotates in enumerate(config.get("no_rope_layers") or [1] * shape.layers):
            state = graph.layer(layer, state, shape, rotation if rotates else [])
            on_progress((layer + 1) / (shape.layers + 2))
        wanted = graph.norm(graph.node("Gather", [state, "wanted"], axis=1), "model.norm")
        head = "model.embed_tokens" if config.get("tie_word_embeddings") else "lm_head"
        graph.node("Identity", [graph.linear(wanted, head)], ["logits"])

    def declared(name: str, kind: int = TensorProto.FLOAT, *sizes: int | str) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, kind, sizes or None)

    caches = [f"{kind}{layer}" for layer in range(shape.layers) for kind in "kv"]
    inputs = [
        declared("embedded", TensorProto.FLOAT, 1, "new", shape.width),
        declared("wanted", TensorProto.INT64, "rows"),
        *(declared(name, TensorProto.INT32, 1) for name in ("last", "length")),
        *(declared(f"past_{name}", TensorProto.FLOAT, 1, shape.kv_heads, "room", shape.head_width) for name in caches),
    ]
    outputs = [declared("logits"), *(declared(f"present_{name}") for name in caches)]
    versions = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    whole = helper.make_graph(graph.nodes, "model", inputs, outputs, graph.constants)
    onnx.save(helper.make_model(whole, opset_imports=versions, ir_version=10), target / "model.onnx")


class _Graph:
    def __init__(self, source: Path, weights: BinaryIO, epsilon: float) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self._weights, self._epsilon = weights, epsilon
        self._files = {name: file for file in source.glob("model*.safetensors") for name in _open(file).keys()}  # noqa: SIM118

    def read(self, name: str) -> NDArray[Any]:
        return np.asarray(_open(self._files[f"{name}.weight"]).get_tensor(f"{name}.weight"))

    def layer(self, layer: int, state: str, shape: Shape, rotation: list[str]) -> str:
        name = f"model.layers.{layer}"
        normed = self.norm(state, f"{name}.input_layernorm")
        projections = [self.linear(normed, f"{name}.self_attn.{part}_proj") for part in "qkv"]
        attended = self.node(
            "GroupQueryAttention",
            [*projections, f"past_k{layer}", f"past_v{layer}", "last", "length", *rotation],
            [f"attended{layer}", f"present_k{layer}", f"present_v{layer}"],
            domain="com.microsoft",
            num_heads=shape.heads,
            kv_num_heads=shape.kv_heads,
            do_rotary=int(bool(rotation)),
        )
        state = self.node("Add", [state, self.linear(attended, f"{name}.self_attn.o_proj")])
        normed = self.norm(state, f"{name}.post_attention_layernorm")
        gate, up = (self.linear(normed, f"{name}.mlp.{part}_proj") for part in ("gate", "up"))
        gated = self.node("Mul", [self.node("QuickGelu", [gate], domain="com.microsoft", alpha=1.0), up])
        return self.node("Add", [state, self.linear(gated, f"{name}.mlp.down_proj")])

    def norm(self, state: str, name: str) -> str:
        scale = self.constant(self.read(name).astype(np.float32))
        return self.node("SimplifiedLayerNormalization", [state, scale], axis=-1, epsilon=self._epsilon)

    def linear(self, state: str, name: str) -> str:
        rows, columns = (matrix := self.read(name)).shape
        block = math.gcd(columns, _BLOCK)
        pieces = [_quantised(matrix[at : at + _ROWS_AT_ONCE], block) for at in range(0, rows, _ROWS_AT_ONCE)]
        stored = [self.constant(np.concatenate(part)) for part in zip(*pieces, strict=True)]
        # At accuracy level 4 the activations are 8-bit integers too, which processors multiply fastest.
        sizes = {"K": columns, "N": rows, "bits": 8, "block_size": block, "accuracy_level": 4}
        return self.node("MatMulNBits", [state, *stored], None, domain="com.microsoft", **sizes)

    def node(self, operator: str, inputs: list[str], outputs: list[str] | None = None, **attributes: Any) -> str:
        outputs = outputs or [f"value{len(self.nodes)}"]
        self.nodes.append(helper.make_node(operator, inputs, outputs, **attributes))
        return outputs[0]

    def constant(self, array: NDArray[Any]) -> str:
        offset = self._weights.seek(-self._weights.tell() % _PAGE, os.SEEK_CUR)
        self._weights.write(array.tobytes())
        kind, name = helper.np_dtype_to_tensor_dtype(array.dtype), f"constant{len(self.constants)}"
        tensor = TensorProto(name=name, data_type=kind, dims=array.shape, data_location=TensorProto.EXTERNAL)
        for key, value in {"location": "weights.bin", "offset": offset, "length": array.nbytes}.items():
            tensor.external_data.add(key=key, value=str(value))
        self.constants.append(tensor)
        return name


def _open(file: Path) -> Any:
    return safe_open(file, "numpy")


def _quantised(rows: NDArray[Any], block: int) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
    """Each block as bytes around 128, with the scale that gives its weights back."""
    blocks = rows.astype(np.float32).reshape(len(rows), -1, block)
    scales = np.maximum(np.abs(blocks).max(2) / 127, 1e-12)
    return (np.rint(blocks / scales[..., None]) + 128).astype(np.uint8), scales
