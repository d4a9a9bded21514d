"""Converts OpenAI's Whisper weights to the format that faster-whisper loads, once and without PyTorch."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import WhisperSpec
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

_FILES = ("config.json", "tokenizer.json", "model.safetensors")


def converted_model(repository: str) -> Path:
    target = Path.home() / ".cache/clinic-bot" / repository
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        config, tokenizer, weights = (Path(hf_hub_download(repository, name)) for name in _FILES)
        draft = Path(tempfile.mkdtemp(dir=target.parent))
        spec = _specification(json.loads(config.read_bytes()), load_file(weights))
        spec.register_vocabulary(_vocabulary(json.loads(tokenizer.read_bytes())))
        spec.validate()
        spec.optimize("int8")
        spec.save(str(draft))
        shutil.copyfile(tokenizer, draft / "tokenizer.json")
        draft.rename(target)
    return target


def _vocabulary(tokenizer: dict[str, Any]) -> list[str]:
    ids = tokenizer["model"]["vocab"] | {each["content"]: each["id"] for each in tokenizer["added_tokens"]}
    return sorted(ids, key=ids.__getitem__)


def _specification(config: dict[str, Any], weights: dict[str, Any]) -> WhisperSpec:
    def fill(layer: Any, *names: str) -> None:
        """Join the named layers into one. The projection of the keys has no bias."""
        matrices = [weights[f"model.{name}.weight"] for name in names]
        zeros = np.zeros(len(matrices[0]), np.float32)
        layer.weight = np.concatenate(matrices)
        layer.bias = np.concatenate([weights.get(f"model.{name}.bias", zeros) for name in names])

    def fill_norm(norm: Any, name: str) -> None:
        norm.gamma, norm.beta = weights[f"model.{name}.weight"], weights[f"model.{name}.bias"]

    def fill_attention(attention: Any, name: str, *groups: list[str]) -> None:
        fill_norm(attention.layer_norm, f"{name}_layer_norm")
        for layer, group in zip(attention.linear, [*groups, ["out"]], strict=True):
            fill(layer, *(f"{name}.{part}_proj" for part in group))

    sizes = ("encoder_layers", "encoder_attention_heads", "decoder_layers", "decoder_attention_heads")
    spec = WhisperSpec(*(config[size] for size in sizes))
    spec.config.suppress_ids_begin = config["begin_suppress_tokens"]
    fill(spec.encoder.conv1, "encoder.conv1")
    fill(spec.encoder.conv2, "encoder.conv2")
    spec.decoder.embeddings.weight = weights["model.decoder.embed_tokens.weight"]
    spec.decoder.projection.weight = spec.decoder.embeddings.weight
    for side, stack in (("encoder", spec.encoder), ("decoder", spec.decoder)):
        stack.position_encodings.encodings = weights[f"model.{side}.embed_positions.weight"]
        fill_norm(stack.layer_norm, f"{side}.layer_norm")
        for index, layer in enumerate(stack.layer):
            name = f"{side}.layers.{index}"
            fill_attention(layer.self_attention, f"{name}.self_attn", ["q", "k", "v"])
            if side == "decoder":
                fill_attention(layer.attention, f"{name}.encoder_attn", ["q"], ["k", "v"])
            fill_norm(layer.ffn.layer_norm, f"{name}.final_layer_norm")
            fill(layer.ffn.linear_0, f"{name}.fc1")
            fill(layer.ffn.linear_1, f"{name}.fc2")
    return spec
