"""Turns a Whisper model in transformers' form into CTranslate2's, at 8 bits, without torch."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from linesim.audio.samples import Samples
from linesim.speech.hub import damaged

WEIGHTS = "model.safetensors"

Tensors = Callable[[str], Samples]


def convert(source: Path, target: Path) -> None:
    """Fills the empty folder `target`."""
    from ctranslate2.specs import WhisperSpec
    from safetensors import SafetensorError, safe_open

    config = _read(source / "config.json")
    if (source / "generation_config.json").is_file():
        config |= _read(source / "generation_config.json")
    try:
        sizes = (
            f"{side}_{size}" for side in ("encoder", "decoder") for size in ("layers", "attention_heads")
        )
        spec = WhisperSpec(*(config[size] for size in sizes))
        with safe_open(source / WEIGHTS, "numpy") as file:
            _fill(spec, lambda name: file.get_tensor(f"model.{name}").astype(np.float32, copy=False))
        _describe(spec, config, _vocabulary(source / "tokenizer.json", config["vocab_size"]))
        spec.validate()
    except KeyError as error:
        raise damaged(source / "config.json", f"it lacks {error}") from None
    except (SafetensorError, TypeError, ValueError) as error:
        raise damaged(source / WEIGHTS, error) from None
    spec.optimize("int8")
    spec.save(str(target))
    shutil.copyfile(source / "tokenizer.json", target / "tokenizer.json")


def _read(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (TypeError, ValueError) as error:
        raise damaged(file, error) from None


def _vocabulary(file: Path, size: int) -> list[str]:
    tokenizer = _read(file)
    try:
        ids = tokenizer["model"]["vocab"] | {
            token["content"]: token["id"] for token in tokenizer["added_tokens"]
        }
    except (KeyError, TypeError) as error:
        raise damaged(file, f"it lacks {error}") from None
    tokens = sorted(ids, key=ids.__getitem__)
    # Older tokenizers leave out the timestamps, which close the vocabulary, 20 ms apart.
    return tokens + [f"<|{step * 0.02:.2f}|>" for step in range(size - len(tokens))]


def _describe(spec: Any, config: dict[str, Any], tokens: list[str]) -> None:
    spec.register_vocabulary(tokens)
    spec.config.suppress_ids = config.get("suppress_tokens") or []
    spec.config.suppress_ids_begin = config.get("begin_suppress_tokens") or []
    spec.config.alignment_heads = config.get("alignment_heads") or []
    spec.config.lang_ids = list(
        range(tokens.index("<|startoftranscript|>") + 1, tokens.index("<|translate|>"))
    )


def _fill(spec: Any, tensor: Tensors) -> None:
    for name in ("conv1", "conv2"):
        _linear(getattr(spec.encoder, name), tensor, f"encoder.{name}")
    spec.decoder.embeddings.weight = tensor("decoder.embed_tokens.weight")
    spec.decoder.projection.weight = spec.decoder.embeddings.weight
    for side, stack in (("encoder", spec.encoder), ("decoder", spec.decoder)):
        stack.position_encodings.encodings = tensor(f"{side}.embed_positions.weight")
        _norm(stack.layer_norm, tensor, f"{side}.layer_norm")
        for index, layer in enumerate(stack.layer):
            at = f"{side}.layers.{index}"
            _attention(layer.self_attention, tensor, f"{at}.self_attn", ("qkv",))
            if side == "decoder":
                _attention(layer.attention, tensor, f"{at}.encoder_attn", ("q", "kv"))
            _norm(layer.ffn.layer_norm, tensor, f"{at}.final_layer_norm")
            _linear(layer.ffn.linear_0, tensor, f"{at}.fc1")
            _linear(layer.ffn.linear_1, tensor, f"{at}.fc2")


def _attention(spec: Any, tensor: Tensors, at: str, fused: tuple[str, ...]) -> None:
    """CTranslate2 keeps the projections that read one input in one matrix. Whisper's keys have no bias."""
    biases = {part: tensor(f"{at}.{part}_proj.bias") for part in "qv"}
    biases["k"] = np.zeros_like(biases["q"])
    for linear, parts in zip(spec.linear[:-1], fused, strict=True):
        linear.weight = np.concatenate([tensor(f"{at}.{part}_proj.weight") for part in parts])
        linear.bias = np.concatenate([biases[part] for part in parts])
    _linear(spec.linear[-1], tensor, f"{at}.out_proj")
    _norm(spec.layer_norm, tensor, f"{at}_layer_norm")


def _linear(spec: Any, tensor: Tensors, at: str) -> None:
    spec.weight, spec.bias = tensor(f"{at}.weight"), tensor(f"{at}.bias")


def _norm(spec: Any, tensor: Tensors, at: str) -> None:
    spec.gamma, spec.beta = tensor(f"{at}.weight"), tensor(f"{at}.bias")
