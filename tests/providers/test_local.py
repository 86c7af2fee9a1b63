"""The `local` provider, on a tiny model with random weights that is really converted and really run."""

import asyncio
import json
import signal
import struct
import threading
from pathlib import Path
from types import SimpleNamespace

import gguf
import huggingface_hub
import numpy as np
import pytest
from gguf.vocab import bytes_to_unicode
from support.projects import case, start_seatrial, write_project

from seatrial.core.errors import SetupError, TurnFailedError
from seatrial.core.transcript import Message, Turn
from seatrial.providers.base import ModelRequest
from seatrial.providers.local import convert
from seatrial.providers.local import server as runtime
from seatrial.providers.local.weights import DownloadError, choose_gguf, find_weights
from seatrial.providers.registry import Models
from seatrial.spec.environment import Environment

WIDTH, HEADS = 64, 2


def write_checkpoint(folder, **config):
    """It says "a" for ever: every token has the same embedding, and only that letter's output row matches it."""
    vocabulary = {letter: number for number, letter in enumerate([*bytes_to_unicode().values(), "ab"])}
    end = len(vocabulary)
    dice = np.random.default_rng(0)
    output = np.zeros((end + 1, WIDTH))
    output[vocabulary["a"]] = 1
    tensors = {"model.embed_tokens": np.ones((end + 1, WIDTH)), "lm_head": output, "model.norm": np.ones(WIDTH)}
    for name in ("input_layernorm", "post_attention_layernorm"):
        tensors[f"model.layers.0.{name}"] = np.ones(WIDTH)
    for name in (*(f"self_attn.{part}" for part in "qkvo"), "mlp.gate", "mlp.up", "mlp.down"):
        tensors[f"model.layers.0.{name}_proj"] = dice.normal(0, 0.01, (WIDTH, WIDTH))
    header, data = {}, b""
    for name, values in tensors.items():
        raw = (values.astype("<f4").view("<u4") >> 16).astype("<u2").tobytes()
        offsets = [len(data), len(data) + len(raw)]
        header[f"{name}.weight"] = {"dtype": "BF16", "shape": values.shape, "data_offsets": offsets}
        data += raw
    files = {
        "config.json": {
            **dict.fromkeys(("hidden_size", "intermediate_size"), WIDTH),
            **dict.fromkeys(("bos_token_id", "eos_token_id"), end),
            "model_type": "llama",
            "vocab_size": end + 1,
            "num_hidden_layers": 1,
            "num_attention_heads": HEADS,
            "max_position_embeddings": 8192,
            "rope_theta": 10_000.0,
            "rms_norm_eps": 1e-5,
            **config,
        },
        "tokenizer.json": {
            "model": {"vocab": vocabulary, "merges": [["a", "b"]]},
            "added_tokens": [{"id": end, "content": "<|im_end|>", "special": True}],
            "pre_tokenizer": {"pretokenizers": [{"type": "Digits"}, {"type": "ByteLevel"}]},
        },
        "tokenizer_config.json": {"chat_template": "{% for m in messages %}{{ m.content }}\n{% endfor %}"},
    }
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    encoded = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(encoded)) + encoded + data)
    return tensors


def weights(name):
    return find_weights(name, Path.cwd(), lambda: None)


@pytest.fixture
def tiny(tmp_path):
    return write_checkpoint(tmp_path / "tiny")


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A hub whose models are the folders under hub/."""
    fetched = []

    def model_info(name):
        files = [SimpleNamespace(rfilename=file.name) for file in (tmp_path / "hub" / name).iterdir()]
        return SimpleNamespace(sha="0", siblings=files)

    def download(name, file, **_):
        fetched.append(file)
        return tmp_path / "hub" / name / file

    monkeypatch.setattr(huggingface_hub, "model_info", model_info)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return fetched


async def test_a_model_answers_for_free_and_in_silence(tiny, open_model, capfd):
    caller = await open_model("local/tiny")
    for streamed in (True, True, False):
        reply = await caller.ask(stream=streamed, max_tokens=3, temperature=0, retry=False)
        assert (reply.message.content, reply.ending) == ("aaa", "cut_off")
        assert (caller.turn.cost, caller.turn.usage.output_tokens) == (0, 3)
    assert (caller.model.priced, caller.model.default_concurrency) == (True, 1)
    assert capfd.readouterr() == ("", "Converting tiny for llama.cpp. This is done only once.\n")


async def test_more_calls_than_slots_are_all_served_and_one_too_long_is_an_error(tiny, open_model):
    caller = await open_model("local/tiny")
    calls = [caller.ask(stream=True, max_tokens=2, temperature=0, retry=False) for _ in range(2 * runtime.SLOTS)]
    assert {reply.message.content for reply in await asyncio.gather(*calls)} == {"aa"}
    with pytest.raises(TurnFailedError, match=r"context size.*SEATRIAL_LOCAL_CONTEXT"):
        await caller.ask("x" * 9000)


async def test_two_sides_load_one_model_which_goes_with_the_last_even_while_it_is_busy(tiny, tmp_path, redactor):
    (tmp_path / "tiny.gguf").write_bytes(weights("tiny").read_bytes())
    baseline, candidate = (Models(Environment(root=root), None, redactor) for root in (tmp_path, tmp_path / "tiny"))
    _, model = await asyncio.gather(baseline.open("local/tiny.gguf"), candidate.open("local/../tiny.gguf"))
    assert len(runtime._loaded) == 1

    await baseline.aclose()
    speaking = asyncio.Event()
    request = ModelRequest("", [Message("user", "Hi")], stream=True, retry=False, on_text=lambda _: speaking.set())
    calls = asyncio.gather(*(model.complete(request, Turn(0)) for _ in range(8)), return_exceptions=True)
    await speaking.wait()
    await candidate.aclose()
    assert not runtime._loaded
    calls.cancel()
    await asyncio.wait([calls])


def test_ctrl_c_ends_a_run_on_a_busy_model_cleanly(tiny):
    write_project(agent={"model": "local/tiny"}, tests=[case(f"t{n}", contains="a") for n in range(200)])
    with start_seatrial("test", "--concurrency", 6) as process:
        next(line for line in process.stderr if "Planned" in line)
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=60)
    assert process.returncode == 3
    assert "Traceback" not in errors


def test_conversion_keeps_the_values_and_pairs_up_rotary_rows(tiny):
    stored = {tensor.name: tensor for tensor in gguf.GGUFReader(weights("tiny")).tensors}
    value, query = (
        gguf.quants.dequantize(stored[name].data, stored[name].tensor_type)
        for name in ("blk.0.attn_v.weight", "blk.0.attn_q.weight")
    )
    half = WIDTH // HEADS // 2
    assert value == pytest.approx(tiny["model.layers.0.self_attn.v_proj"], abs=5e-4)
    assert query[:4] == pytest.approx(tiny["model.layers.0.self_attn.q_proj"][[0, half, 1, half + 1]], abs=5e-4)


def test_a_conversion_that_fails_leaves_nothing_behind(tiny, tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(gguf.GGUFWriter, "write_tensors_to_file", disk_full)
    with pytest.raises(OSError, match="No space"):
        weights("tiny")
    assert not list((tmp_path / "cache" / "models").iterdir())


async def test_cancelling_stops_the_preparation(tiny, open_model, monkeypatch):
    started, stopped = threading.Event(), threading.Event()

    def for_ever(_, target, after_each_tensor):
        started.set()
        try:
            while not stopped.wait(0.01):
                after_each_tensor()
        finally:
            stopped.set()

    monkeypatch.setattr(convert.Checkpoint, "write_gguf", for_ever)
    opening = asyncio.create_task(open_model("local/tiny"))
    await asyncio.to_thread(started.wait)
    opening.cancel()
    with pytest.raises(asyncio.CancelledError):
        await opening
    assert stopped.is_set()


def test_a_hub_model_is_fetched_once_and_then_needs_no_hub(hub, tmp_path, monkeypatch):
    write_checkpoint(tmp_path / "hub" / "acme" / "tiny")
    (repo := tmp_path / "hub" / "acme" / "tiny-GGUF").mkdir()
    (repo / "tiny-Q8_0.gguf").touch()
    found = [weights("acme/tiny"), weights("acme/tiny-GGUF")]
    assert found[1] == repo / "tiny-Q8_0.gguf"

    monkeypatch.setattr(huggingface_hub, "model_info", None)
    assert [weights("acme/tiny"), weights("acme/tiny-GGUF")] == found
    with pytest.raises(DownloadError, match="acme/other cannot be downloaded"):
        weights("acme/other")


def test_a_model_that_cannot_be_converted_is_refused_before_its_weights_are_fetched(hub, tmp_path):
    write_checkpoint(tmp_path / "hub" / "acme" / "big", model_type="mamba")
    with pytest.raises(SetupError, match=r"'mamba'.*Name a GGUF build"):
        weights("acme/big")
    assert "model.safetensors" not in hub


def test_the_file_of_a_gguf_repository_is_chosen_or_asked_for():
    parts = [f"m-F16-0000{number}-of-00002.gguf" for number in (1, 2)]
    files = ["README.md", "mmproj-Q4_K_M.gguf", "m-Q8_0.gguf", "m.q4_k_m.gguf", "m-IQ4_0.gguf", *parts]
    assert choose_gguf("a/m", files, None, None) == ["m.q4_k_m.gguf"]
    assert choose_gguf("a/m", files, "f16", None) == parts
    assert choose_gguf("a/m", files, None, "m-Q8_0.gguf") == ["m-Q8_0.gguf"]
    assert choose_gguf("a/m", ["config.json"], None, None) == []
    with pytest.raises(SetupError, match=r"one of: .*m-Q8_0\.gguf"):
        choose_gguf("a/m", files, "Q4_0", None)


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("models/gone.gguf", "no model at"),
        ("cache/old/gone.gguf", "no model at"),
        ("granite", "not a hub model's name"),
        ("damaged.gguf", "cannot load"),
    ],
)
async def test_a_missing_or_damaged_file_is_named(open_model, tmp_path, name, problem):
    (tmp_path / "cache").mkdir()
    (tmp_path / "damaged.gguf").write_bytes(b"GGUF and then nonsense")
    with pytest.raises(SetupError, match=problem):
        await open_model(f"local/{name}")
