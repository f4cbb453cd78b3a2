"""How much the detectors find, how much they alter, and how fast they are.

    .venv/bin/python benchmarks/masking.py DATA

DATA is a folder with pii.jsonl ({"text", "spans": [{"start", "end", "kind"}]}) and not_pii.jsonl ({"text"}).
"""

import argparse
import json
import time
from collections import Counter
from pathlib import Path

from kernel_gateway.config.pii import Pii
from kernel_gateway.privacy.vault import Vault

KINDS = ("EMAIL", "PHONE", "SSN", "CARD", "IBAN", "IP")
PIECE_CHARS = 4
MEGABYTE = 10**6


def records(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def is_hidden(value: str, text: str, masked: str) -> bool:
    """Neither end of the value is left, beyond what the rest of the text happens to hold."""
    rest = text.replace(value, " ")
    return all(masked.count(piece) <= rest.count(piece) for piece in (value[:PIECE_CHARS], value[-PIECE_CHARS:]))


def main(data: Path) -> None:
    labelled, hidden = Counter[str](), Counter[str]()
    for record in records(data / "pii.jsonl"):
        text = record["text"]
        masked = Vault(Pii()).mask(text)
        for span in record["spans"]:
            labelled[span["kind"]] += 1
            hidden[span["kind"]] += is_hidden(text[span["start"] : span["end"]], text, masked)
    for kind in KINDS:
        print(f"{kind:6} hidden: {hidden[kind]:4} of {labelled[kind]:4} ({hidden[kind] / labelled[kind]:.0%})")

    ordinary = [record["text"] for record in records(data / "not_pii.jsonl")]
    altered = sum(Vault(Pii()).mask(text) != text for text in ordinary)
    print(f"Ordinary outputs altered: {altered} of {len(ordinary)}")

    inputs = {
        "ordinary outputs": "\n".join(ordinary),
        "an address a line": "".join(f"{n} person{n}@example.com\n" for n in range(200_000)),
        "a phone number a line": "".join(f"{n} +1 415 55{n:05}\n" for n in range(100_000)),
        "a.a.a. and one @": "a." * 1000 + "@ ",
        "digits": "4",
    }
    for name, unit in inputs.items():
        rates = []
        for size in (MEGABYTE, 8 * MEGABYTE):
            text = (unit * (size // len(unit) + 1))[:size]
            started = time.perf_counter()
            Vault(Pii()).mask(text)
            rates.append(size / MEGABYTE / (time.perf_counter() - started))
        print(f"{name:22} {rates[0]:6.1f} MB/s on 1 MB, {rates[1]:6.1f} MB/s on 8 MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    main(parser.parse_args().data)
