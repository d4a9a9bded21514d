"""Finds or downloads a Whisper model, and converts it to CTranslate2's 8-bit format without torch."""

import atexit
import contextlib
import json
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from linesim.audio.samples import Samples
from linesim.errors import LinesimError
from linesim.language.tables import base_language
from linesim.speech import hub
from linesim.speech.cache import cache_dir, fingerprint

DEFAULT_MODEL = "openai/whisper-base"
CAREFUL_MODEL = "openai/whisper-small"
CAREFUL_ENGLISH_MODEL = "openai/whisper-small.en"
LARGE_MODEL = "openai/whisper-large-v3-turbo"

# whisper-base writes Hindi in Urdu's script, and whisper-small misspells most of its words.
_LARGER_MODELS = {"hi": LARGE_MODEL, "es": CAREFUL_MODEL}

_SOURCE_WEIGHTS = "model.safetensors"

_Tensors = Callable[[str], Samples]

_REVISIONS = {
    DEFAULT_MODEL: "e37978b90ca9030d5170a5c07aadb050351a65bb",
    CAREFUL_MODEL: "973afd24965f72e36ca33b3055d56a652f456b4d",
    CAREFUL_ENGLISH_MODEL: "e8727524f962ee844a7319d92be39ac1bd25655a",
    LARGE_MODEL: "41f01f3fe87f28c78e2fbf8b568835947dd65ed9",
}
_CONVERTED_WEIGHTS = "model.bin"
_NEEDED = ("config.json", "tokenizer.json")
_OPTIONAL = ("generation_config.json", "vocabulary.json", "vocabulary.txt")
_SIZES = "sizes.json"


def larger_model(languages: Iterable[str]) -> str | None:
    """Return the model for a call in these languages, or None if the default one is good enough for them all."""
    codes = set(map(base_language, languages))
    return next((model for code, model in _LARGER_MODELS.items() if code in codes), None)


def find_model(model: str) -> tuple[Path, str | None]:
    """Return the model's folder and, for a model from the hub, its name there with the revision."""
    return hub.find_model(model, CAREFUL_MODEL, _REVISIONS, _is_downloaded, _download)


def converted_folder(source: Path) -> Path:
    weights = _CONVERTED_WEIGHTS if (source / _CONVERTED_WEIGHTS).is_file() else _SOURCE_WEIGHTS
    if lacking := [name for name in (weights, *_NEEDED) if not (source / name).is_file()]:
        raise LinesimError(
            f"{source} is not a whole Whisper model: it lacks {', '.join(lacking)}. "
            f"Name a folder with {_SOURCE_WEIGHTS} (transformers) or {_CONVERTED_WEIGHTS} (CTranslate2)."
        )
    return source if weights == _CONVERTED_WEIGHTS else _converted(source)


def _is_downloaded(folder: Path) -> bool:
    has_weights = any((folder / name).is_file() for name in (_SOURCE_WEIGHTS, _CONVERTED_WEIGHTS))
    return has_weights and all((folder / name).is_file() for name in _NEEDED)


def _download(repo: str, revision: str) -> Path:
    folder = [hub.fetch(repo, name, revision) for name in _NEEDED][-1].parent
    for name in _OPTIONAL:
        with contextlib.suppress(hub.NotOnHub):
            hub.fetch(repo, name, revision)
    # The weights come last, so having them means that nothing more needs to be asked for.
    return hub.fetch(
        repo, _CONVERTED_WEIGHTS if any(folder.glob("vocabulary.*")) else _SOURCE_WEIGHTS, revision
    ).parent


def _converted(source: Path) -> Path:
    name = f"whisper-int8-{fingerprint(*(source / name for name in (_SOURCE_WEIGHTS, *_NEEDED)))}"
    with contextlib.suppress(OSError):
        return _convert_once(source, cache_dir() / "models" / name)
    try:
        scratch = Path(tempfile.mkdtemp(prefix="linesim-"))
        atexit.register(shutil.rmtree, scratch, ignore_errors=True)
        return _convert_once(source, scratch / name)
    except OSError as error:
        raise LinesimError(
            f"The Whisper model in {source} cannot be converted ({error}). "
            "Set LINESIM_CACHE to a folder with room that you can write to."
        ) from None


def _convert_once(source: Path, target: Path) -> Path:
    if _is_complete(target):
        return target
    from filelock import FileLock

    for folder in (target.parent.parent, target.parent):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(target.with_suffix(".lock")):
        if not _is_complete(target):
            print("Converting the Whisper model to 8 bits (a few seconds, once).", file=sys.stderr)
            draft = target.with_suffix(".draft")
            for stale in (draft, target):
                shutil.rmtree(stale, ignore_errors=True)
            draft.mkdir()
            _convert(source, draft)
            (draft / _SIZES).write_text(json.dumps(_sizes(draft)))
            draft.rename(target)
    return target


def _is_complete(folder: Path) -> bool:
    try:
        return bool(json.loads((folder / _SIZES).read_bytes()) == _sizes(folder))
    except (OSError, ValueError):
        return False


def _sizes(folder: Path) -> dict[str, int]:
    return {file.name: file.stat().st_size for file in folder.iterdir() if file.name != _SIZES}


def _convert(source: Path, target: Path) -> None:
    """Convert a model in transformers' format into the empty folder `target`."""
    from ctranslate2.specs import WhisperSpec
    from safetensors import SafetensorError, safe_open

    config = _read_json(source / "config.json")
    if (source / "generation_config.json").is_file():
        config |= _read_json(source / "generation_config.json")
    try:
        sizes = (
            f"{side}_{size}" for side in ("encoder", "decoder") for size in ("layers", "attention_heads")
        )
        spec = WhisperSpec(*(config[size] for size in sizes))
        with safe_open(source / _SOURCE_WEIGHTS, "numpy") as file:
            _fill_weights(spec, lambda name: file.get_tensor(f"model.{name}").astype(np.float32, copy=False))
        _fill_config(spec, config, _vocabulary(source / "tokenizer.json", config["vocab_size"]))
        spec.validate()
    except KeyError as error:
        raise hub.damaged_file_error(source / "config.json", f"it lacks {error}") from None
    except (SafetensorError, TypeError, ValueError) as error:
        raise hub.damaged_file_error(source / _SOURCE_WEIGHTS, error) from None
    spec.optimize("int8")
    spec.save(str(target))
    shutil.copyfile(source / "tokenizer.json", target / "tokenizer.json")


def _read_json(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (TypeError, ValueError) as error:
        raise hub.damaged_file_error(file, error) from None


def _vocabulary(file: Path, size: int) -> list[str]:
    tokenizer = _read_json(file)
    try:
        added = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
        ids = tokenizer["model"]["vocab"] | added
    except (KeyError, TypeError) as error:
        raise hub.damaged_file_error(file, f"it lacks {error}") from None
    tokens = sorted(ids, key=ids.__getitem__)
    # Older tokenizers leave out the timestamps, which close the vocabulary, 20 ms apart.
    return tokens + [f"<|{step * 0.02:.2f}|>" for step in range(size - len(tokens))]


def _fill_config(spec: Any, config: dict[str, Any], tokens: list[str]) -> None:
    spec.register_vocabulary(tokens)
    spec.config.suppress_ids = config.get("suppress_tokens") or []
    spec.config.suppress_ids_begin = config.get("begin_suppress_tokens") or []
    spec.config.alignment_heads = config.get("alignment_heads") or []
    first_language = tokens.index("<|startoftranscript|>") + 1
    spec.config.lang_ids = list(range(first_language, tokens.index("<|translate|>")))


def _fill_weights(spec: Any, tensor: _Tensors) -> None:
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


def _attention(spec: Any, tensor: _Tensors, at: str, fused: tuple[str, ...]) -> None:
    """Fill an attention layer. CTranslate2 fuses the projections of one input; Whisper's keys have no bias."""
    biases = {part: tensor(f"{at}.{part}_proj.bias") for part in "qv"}
    biases["k"] = np.zeros_like(biases["q"])
    for linear, parts in zip(spec.linear[:-1], fused, strict=True):
        linear.weight = np.concatenate([tensor(f"{at}.{part}_proj.weight") for part in parts])
        linear.bias = np.concatenate([biases[part] for part in parts])
    _linear(spec.linear[-1], tensor, f"{at}.out_proj")
    _norm(spec.layer_norm, tensor, f"{at}_layer_norm")


def _linear(spec: Any, tensor: _Tensors, at: str) -> None:
    spec.weight, spec.bias = tensor(f"{at}.weight"), tensor(f"{at}.bias")


def _norm(spec: Any, tensor: _Tensors, at: str) -> None:
    spec.gamma, spec.beta = tensor(f"{at}.weight"), tensor(f"{at}.bias")
