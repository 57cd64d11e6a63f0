"""Writes a real Llama folder of a few hundred KB, whose weights make it say given tokens and then stop."""

import json
import struct
from array import array

WIDTH = 64
CHATML = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}"
    "{% for call in message.tool_calls %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}"
    "<|im_end|>\n{% endfor %}{{ '<|im_start|>assistant\n' }}"
)
WITH_TOOLS = "{% if tools %}TOOLS {{ tools | tojson }}\n{% endif %}" + CHATML

# Byte-level tokenizers spell each unprintable byte as a letter from U+0100 on.
_HIDDEN = [*range(33), *range(127, 161), 173]
_LETTERS = [chr(256 + _HIDDEN.index(byte)) if byte in _HIDDEN else chr(byte) for byte in range(256)]


def write_model(folder, says, template=CHATML, context=2048, added=()):
    """`says` lists distinct tokens of two bytes or more. `added` are those of them that the tokenizer has as added tokens."""
    folder.mkdir(exist_ok=True)
    words = ["".join(_LETTERS[byte] for byte in word.encode()) for word in says]
    vocabulary = {token: id for id, token in enumerate([*_LETTERS, *words, "<|im_end|>", "<|im_start|>"])}
    end = vocabulary["<|im_end|>"]
    config = {
        "architectures": ["LlamaForCausalLM"],
        "hidden_act": "silu",
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "num_key_value_heads": 1,
        "vocab_size": len(vocabulary),
        "max_position_embeddings": context,
        "rms_norm_eps": 1e-5,
        "rope_theta": 10000.0,
        "tie_word_embeddings": False,
    }
    files = {
        "config": config,
        "tokenizer": _tokenizer(vocabulary, added),
        "tokenizer_config": {"chat_template": template, "eos_token": "<|im_end|>"},
    }
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    _write_weights(folder / "model.safetensors", [ord("\n"), *range(256, end + 1)], len(vocabulary))
    return str(folder)


def _tokenizer(vocabulary, added):
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False) | {"special": True}
    return {
        "added_tokens": [
            {"id": vocabulary[token], "content": token, **flags} for token in list(vocabulary)[-2:]
        ]
        + [{"id": vocabulary[tag], "content": tag, **flags, "special": False} for tag in added],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
    }


def _write_weights(path, chain, size):
    """The layer is all zeros, so each token depends only on the last one, and follows `chain`."""
    embedding, head = [0.0] * size * WIDTH, [0.0] * size * WIDTH
    for step, token in enumerate(chain[:-1]):
        embedding[token * WIDTH + step] = head[chain[step + 1] * WIDTH + step] = 1.0
    for token in set(range(size)) - set(chain):  # Off the chain, it closes whatever the grammar has opened.
        embedding[token * WIDTH + WIDTH - 1] = 1.0
    for rank, token in enumerate([*b'1]}"', chain[-1]], 1):
        head[token * WIDTH + WIDTH - 1] = rank / 5
    tensors = {"model.embed_tokens": ([size, WIDTH], embedding), "lm_head": ([size, WIDTH], head)}
    for name in ("norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"):
        tensors[f"model.{name}"] = ([WIDTH], [1.0] * WIDTH)
    for name in [*(f"self_attn.{each}" for each in "qkvo"), "mlp.gate", "mlp.up", "mlp.down"]:
        tensors[f"model.layers.0.{name}_proj"] = ([WIDTH, WIDTH], [0.0] * WIDTH * WIDTH)
    header, data = {}, b""
    for name, (shape, values) in tensors.items():
        start, data = len(data), data + array("f", values).tobytes()
        header[f"{name}.weight"] = {"dtype": "F32", "shape": shape, "data_offsets": [start, len(data)]}
    encoded = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(encoded)) + encoded + data)
