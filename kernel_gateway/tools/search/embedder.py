"""The embedding process: `python -m ... MODEL MODEL_FILE CACHE`.

It is a process of its own because importing and loading a model holds the GIL, which would stall every session.
"""

import hashlib
import os
import sqlite3
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from kernel_gateway.system.pipes import wait_for_hangup
from kernel_gateway.tools.search.embedder_protocol import Add, Compare, EmbedderReply

Vector = NDArray[np.float32]

_MAX_TOKENS = 128
_MAX_CACHED = 50_000


class Model:
    """An ONNX embedding model with its tokenizer, which turns texts into one unit vector."""

    def __init__(self, name: str, file: str) -> None:
        # Both libraries read these as they are imported.
        os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
        import onnxruntime
        import tokenizers

        onnxruntime.disable_telemetry_events()
        paths = _locate(name, "tokenizer.json"), _locate(name, file)
        self.digest = b"".join(hashlib.sha256(path.read_bytes()).digest() for path in paths)
        tokenizer = tokenizers.Tokenizer.from_file(paths[0])
        tokenizer.padding = None
        tokenizer.truncation = tokenizers.Truncation(max_length=_MAX_TOKENS)
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the other cores are for cells
        self._session = onnxruntime.InferenceSession(paths[1], options, providers=["CPUExecutionProvider"])
        self._inputs = [one.name for one in self._session.get_inputs()]

    def embed(self, texts: list[str]) -> Vector:
        # One at a time: a quantized model's result depends on the rest of its batch.
        return _unit(np.sum([self._embed(text) for text in texts], axis=0))

    def _embed(self, text: str) -> Vector:
        ids = np.array([self._tokenizer.encode(text).ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        output = self._session.run(None, {name: inputs[name] for name in self._inputs})[0][0]
        return _unit(output.mean(axis=0) if output.ndim > 1 else output)


class VectorCache:
    """A cache of embeddings on disk, which gateways share.

    It only saves time, so a cache that is busy, damaged or read-only is passed over.
    """

    def __init__(self, path: Path, model: Model) -> None:
        self._model = model
        self._database = sqlite3.connect(":memory:")
        with suppress(sqlite3.Error, OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._database = sqlite3.connect(path, timeout=0.2)
            self._database.executescript(
                f"""PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
                CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB NOT NULL);
                DELETE FROM vectors WHERE rowid <= (SELECT max(rowid) FROM vectors) - {_MAX_CACHED};"""
            )

    def embed(self, texts: list[str]) -> Vector:
        key = hashlib.sha256(self._model.digest + msgspec.json.encode(texts)).digest()
        with suppress(sqlite3.Error):
            if row := self._database.execute("SELECT vector FROM vectors WHERE key = ?", (key,)).fetchone():
                return np.frombuffer(row[0], dtype=np.float32)
        vector = self._model.embed(texts)
        with suppress(sqlite3.Error), self._database:
            self._database.execute("INSERT OR IGNORE INTO vectors VALUES (?, ?)", (key, vector.tobytes()))
        return vector


def _unit(vector: Any) -> Vector:
    return np.asarray(vector / np.linalg.norm(vector), dtype=np.float32)


def _locate(model: str, file: str) -> Path:
    if os.path.isabs(model):
        return Path(model, file)
    import huggingface_hub

    cached = huggingface_hub.try_to_load_from_cache(model, file)  # so that only the first use needs the network
    return Path(cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(model, file))


def _serve(name: str, file: str, cache_path: str) -> None:
    model = Model(name, file)
    cache = VectorCache(Path(cache_path), model)
    model.embed(["a model that cannot run fails here"])
    _reply(EmbedderReply())
    rows: list[Vector] = []
    matrix: Vector | None = None
    for line in sys.stdin.buffer:
        match msgspec.json.decode(line, type=Add | Compare):
            case Add(start, entries):
                rows[start:], matrix = map(cache.embed, entries), None
                _reply(EmbedderReply())
            case Compare(query):
                matrix = np.array(rows) if matrix is None else matrix
                _reply(EmbedderReply((matrix @ model.embed([query])).tolist()))


def _reply(reply: EmbedderReply) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(reply) + b"\n")
    sys.stdout.buffer.flush()


def _end_with_the_gateway() -> None:
    """Exits this process once the gateway closes its input, even in the middle of a download."""
    wait_for_hangup(0)
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with_the_gateway, daemon=True).start()
    try:
        _serve(*sys.argv[1:])
    except Exception as error:
        _reply(EmbedderReply(error=f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"))
