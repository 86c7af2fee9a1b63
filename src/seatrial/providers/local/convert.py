"""Turns a hub model's safetensors into the GGUF file that llama.cpp runs, without torch."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import SafetensorsLocal
from numpy.typing import NDArray

Tensor = NDArray[np.float32]

_EIGHT_BITS = gguf.GGMLQuantizationType.Q8_0
_FOUR_BITS = gguf.GGMLQuantizationType.Q4_0
_BLOCK = gguf.GGML_QUANT_SIZES[_EIGHT_BITS][0]

_CONTENT = '{%- set content = message.content if message.content is string else "" -%}'
_CONTENT_WITH_CALLS = r"""
{%- set said = namespace(text=content) -%}
{%- for call in message.tool_calls or [] -%}
  {%- set said.text = said.text + '<tool_call>\n{"name": "' + call.function.name + '", "arguments": ' -%}
  {%- set said.text = said.text + (call.function.arguments | tojson) + "}\n</tool_call>" -%}
{%- endfor -%}
{%- set content = "<tool_response>\n" + content + "\n</tool_response>" if message.role == "tool" else said.text -%}"""


class NotConvertibleError(Exception):
    pass


class Checkpoint:
    """A dense Granite, a SmolLM3 or a SmolLM-like Llama. Its small files are enough to tell whether it is one."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._config = self._read("config.json")
        self._architecture = _architecture(self._config)
        self._tokenizer = self._read("tokenizer.json")
        self._splitting_rule = _splitting_rule(self._tokenizer, self._architecture)
        is_smollm3 = self._architecture == "smollm3"
        self._bits = _FOUR_BITS if is_smollm3 else _EIGHT_BITS  # at 3 billion weights, a CPU needs the smaller
        template = folder / "chat_template.jinja"
        self._template = (
            template.read_text("utf-8")
            if template.exists()
            else self._read("tokenizer_config.json").get("chat_template")
        )
        if not isinstance(self._template, str):
            raise NotConvertibleError("it has no chat template, so it is not a chat model")
        if is_smollm3:
            self._template = _with_tool_history(self._template)

    def write_gguf(self, target: Path, after_each_tensor: Callable[[], None]) -> None:
        writer = gguf.GGUFWriter(target, self._architecture)
        self._describe_network(writer)
        self._describe_tokenizer(writer)
        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, self._config["num_hidden_layers"])
        for source_name, tensor in self._tensors():
            if (name := names.get_name(source_name, try_suffixes=(".weight",))) is None:
                raise NotConvertibleError(f"it has a tensor of an unknown kind, {source_name}")
            if tensor.ndim == 1 or tensor.shape[-1] % _BLOCK:
                writer.add_tensor(name, tensor)
            else:
                bits = self._bits if name.startswith("blk.") else _EIGHT_BITS  # rounding hurts the vocabulary most
                writer.add_tensor(name, gguf.quants.quantize(tensor, bits), raw_dtype=bits)
            after_each_tensor()
        try:
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_tensors_to_file()
        finally:
            writer.close()

    def _read(self, name: str) -> Any:
        try:
            return json.loads((self._folder / name).read_bytes())
        except (FileNotFoundError, ValueError):
            raise NotConvertibleError(f"it has no readable {name}") from None

    def _describe_network(self, writer: gguf.GGUFWriter) -> None:
        config = self._config
        heads = config["num_attention_heads"]
        writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{self._bits.name}"])
        writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
        writer.add_vocab_size(config["vocab_size"])
        writer.add_context_length(config["max_position_embeddings"])
        writer.add_block_count(config["num_hidden_layers"])
        writer.add_embedding_length(config["hidden_size"])
        writer.add_feed_forward_length(config.get("shared_intermediate_size") or config["intermediate_size"])
        writer.add_head_count(heads)
        writer.add_head_count_kv(config.get("num_key_value_heads", heads))
        writer.add_rope_dimension_count(config["hidden_size"] // heads)
        writer.add_rope_freq_base(config.get("rope_theta") or config["rope_parameters"]["rope_theta"])
        writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
        if self._architecture == "granite":
            writer.add_embedding_scale(config["embedding_multiplier"])
            writer.add_attention_scale(config["attention_multiplier"])
            writer.add_residual_scale(config["residual_multiplier"])
            writer.add_logit_scale(config["logits_scaling"])

    def _describe_tokenizer(self, writer: gguf.GGUFWriter) -> None:
        model = self._tokenizer["model"]
        tokens = [f"[UNUSED{number}]" for number in range(self._config["vocab_size"])]
        kinds = [gguf.TokenType.UNUSED] * len(tokens)
        for text, number in model["vocab"].items():
            tokens[number], kinds[number] = text, gguf.TokenType.NORMAL
        for added in self._tokenizer["added_tokens"]:
            tokens[added["id"]] = added["content"]
            kinds[added["id"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(self._splitting_rule)
        writer.add_token_list(tokens)
        writer.add_token_types(kinds)
        writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in model["merges"]])
        writer.add_bos_token_id(self._config["bos_token_id"])
        writer.add_eos_token_id(self._config["eos_token_id"])
        writer.add_add_bos_token(False)
        writer.add_chat_template(self._template)

    def _tensors(self) -> Iterator[tuple[str, Tensor]]:
        """Each tensor under its name in a Llama, laid out as llama.cpp expects."""
        head_size = self._config["hidden_size"] // self._config["num_attention_heads"]
        for name, tensor in _stored_tensors(self._folder):
            if name.endswith(("q_proj.weight", "k_proj.weight")):
                # Rotary pairs are half a head apart on the hub, and side by side in llama.cpp.
                halves = tensor.reshape(-1, 2, head_size // 2, tensor.shape[1])
                yield name, halves.transpose(0, 2, 1, 3).reshape(tensor.shape)
            elif (layer := name.removesuffix("shared_mlp.input_linear.weight")) != name:
                middle = len(tensor) // 2
                yield f"{layer}mlp.gate_proj.weight", tensor[:middle]
                yield f"{layer}mlp.up_proj.weight", tensor[middle:]
            else:
                yield name.replace("shared_mlp.output_linear", "mlp.down_proj"), tensor


def _architecture(config: dict[str, Any]) -> str:
    kind = config.get("model_type")
    is_plain = (
        not config.get("num_local_experts")
        and not config.get("rope_scaling")
        and config.get("rope_parameters", {}).get("rope_type", "default") == "default"
        and config.get("position_embedding_type", "rope") == "rope"
        and set(config.get("layer_types", ())) <= {"attention", "full_attention"}
        and config.get("no_rope_layer_interval", 4) == 4  # llama.cpp has this fixed
    )
    if is_plain and kind in ("granite", "granitemoehybrid", "llama", "smollm3"):
        return "granite" if kind.startswith("granite") else str(kind)
    raise NotConvertibleError(f"only dense Granite, SmolLM2 and SmolLM3 models are converted, and this is a {kind!r}")


def _splitting_rule(tokenizer: dict[str, Any], architecture: str) -> str:
    """llama.cpp's name for how the text is split before tokens are merged."""
    steps = [step["type"] for step in (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", ())]
    if steps == ["Digits", "ByteLevel"]:
        return "smollm"
    if steps == ["Split", "ByteLevel"] and architecture != "llama":
        return "dbrx" if architecture == "granite" else "smaug-bpe"
    raise NotConvertibleError("Seatrial cannot convert this kind of tokenizer")


def _stored_tensors(folder: Path) -> Iterator[tuple[str, Tensor]]:
    if not (files := sorted(folder.glob("model*.safetensors"))):
        raise NotConvertibleError("it has no safetensors weights")
    for file in files:
        with SafetensorsLocal(file) as tensors:
            for name, stored in tensors.items():
                raw = np.asarray(stored.mmap_bytes())
                if stored.dtype == "BF16":  # the upper half of a float32, which numpy has no type for
                    values = (raw.view("<u2").astype(np.uint32) << 16).view(np.float32)
                elif stored.dtype in ("F16", "F32"):
                    values = raw.view("<f2" if stored.dtype == "F16" else "<f4").astype(np.float32)
                else:
                    raise NotConvertibleError(f"its weights are stored as {stored.dtype}")
                yield name, values.reshape(stored.shape)


def _with_tool_history(template: str) -> str:
    """SmolLM3's own chat template, with thinking off and with earlier tool calls in the history.

    Without those calls, llama.cpp takes it for a model that makes none. The rest stays word for word, because the
    model calls tools badly under any wording but the one that it was trained on.
    """
    if _CONTENT not in template:
        raise NotConvertibleError("its chat template is not the one that SmolLM3 was published with")
    return "{%- set enable_thinking = false -%}" + template.replace(_CONTENT, _CONTENT + _CONTENT_WITH_CALLS)
