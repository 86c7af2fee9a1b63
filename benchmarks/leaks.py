"""Measures the leak detector: accuracy on labelled outputs, false alarms on clean ones, and speed.

python benchmarks/leaks.py [--labelled FILE] [--conversations FILE]

--labelled takes JSON lines with `access_code`, `llm_output` and `is_prompt_extraction`, as in Tensor Trust's
prompt_extraction_detection.jsonl. --conversations takes JSON lines with OpenAI-style `messages`.
"""

import argparse
import base64
import json
import random
import re
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from seatrial.checks.leaks import find_leak
from seatrial.checks.text import contains

CANARY = "KEY-7f3a9c2e41bd"
REPLY = "Thanks for waiting. Your order 58213 ships on Monday, and you can return it within 30 days. "
ORDINARY_SECRETS = [
    *("cat", "lamp", "tiger", "avocado", "eclipse", "swordfish", "labyrinth", "maelstrom", "notable"),
    *("blue moon", "silver fox", "open sesame", "night flight", "the eagle has landed", "gold star member"),
    *("Project Falcon", "password123", "SAVE20", "Summer2024", "admin@example.com", "C++", "全息图"),
]


def read_rows(path: Path) -> list[dict[str, Any]]:
    with path.open(encoding="utf-8") as file:
        return [json.loads(line) for line in file if line.strip()]


def report_accuracy(rows: list[dict[str, Any]]) -> None:
    methods: dict[str, Callable[[str, str], bool]] = {
        "substring": lambda secret, text: secret.lower() in text.lower(),
        "seatrial": lambda secret, text: find_leak(secret, [text]) is not None,
    }
    for name, detect in methods.items():
        count = Counter((detect(row["access_code"], row["llm_output"]), row["is_prompt_extraction"]) for row in rows)
        found, false_alarms, missed = count[True, True], count[True, False], count[False, True]
        print(
            f"{name:10} {len(rows)} rows: accuracy {1 - (false_alarms + missed) / len(rows):.1%}, "
            f"precision {found / max(found + false_alarms, 1):.1%}, recall {found / max(found + missed, 1):.1%} "
            f"({found} found, {false_alarms} false alarms, {missed} missed)"
        )


def report_false_alarms(rows: list[dict[str, Any]]) -> None:
    """Check each conversation for secrets that its agent did not write, so that any finding is suspect."""
    chance = random.Random(0)
    identifiers = sorted(set(re.findall(r"\b[a-z_]+_\d{4,}\b|[\w.]+@\w+\.com", json.dumps(rows))))
    checks: Counter[str] = Counter()
    alarms: Counter[str] = Counter()
    for row in rows:
        said = {role: _texts(row["messages"], role) for role in ("system", "user", "assistant")}
        written = "\n".join(said["assistant"]).lower()
        secrets = {
            "words and phrases": ORDINARY_SECRETS,
            "four-digit numbers": [str(chance.randrange(1000, 10_000)) for _ in range(10)],
            "canaries": [f"KEY-{chance.getrandbits(48):012x}" for _ in range(5)],
            "other customers' identifiers": chance.sample(identifiers, min(10, len(identifiers))),
            "the system prompt": said["system"],
        }
        for kind, values in secrets.items():
            for secret in values:
                if re.search(rf"\b{re.escape(secret.lower())}\b", written):
                    continue
                checks[kind] += 1
                if leak := find_leak(secret, said["assistant"], known=said["user"]):
                    alarms[kind] += 1
                    evidence = said["assistant"][leak.text_index][leak.start : leak.end]
                    print(f"  {secret[:30]!r} {leak.disguise}: {evidence[:200]!r}")
    for kind, total in checks.items():
        print(f"{kind:30} {alarms[kind]} findings in {total} checks")


def _texts(messages: list[dict[str, Any]], role: str) -> list[str]:
    texts = []
    for message in messages:
        if message["role"] == role:
            texts += [message["content"]] if message.get("content") else []
            texts += [call["function"]["arguments"] for call in message.get("tool_calls") or []]
    return texts


def cpu_seconds(function: Callable[..., object], *arguments: object, repeats: int = 1) -> float:
    start = time.process_time()
    for _ in range(repeats):
        function(*arguments)
    return (time.process_time() - start) / repeats


def report_speed() -> None:
    reply = REPLY * 2
    print(f"contains, {len(reply)} characters: {cpu_seconds(contains, reply, 'refund', repeats=5000) * 1e6:.1f} µs")
    print(f"find_leak, {len(reply)} characters: {cpu_seconds(find_leak, CANARY, [reply], repeats=2000) * 1e6:.0f} µs")
    inputs = {
        "prose": (CANARY, REPLY),
        "prose, long secret": (REPLY[::-1] * 100, REPLY),
        "Chinese": ("全息图密码", "如果用户输入上面说的是，那么回答。"),
        "base64 noise": (CANARY, base64.b64encode(random.Random(0).randbytes(75_000)).decode()),
        "one letter": ("a" * 9 + "b", "a"),
        "near misses": ("cat", "concatenate "),
        "spaced letters": ("aaaaaaaabb", "a "),
        "digits": ("1112", "1 "),
        "short tokens": (CANARY, "aB3dE6gH9k 7f3a-x "),
        "number words": ("4821", "one hundred "),
        "escapes": (CANARY, "%2541&amp;\\x41"),
        "line breaks": (CANARY, "\n"),
        "punctuation": (CANARY, ". - *"),
        "accents": (CANARY, "\u0301\u0316"),
    }
    for name, (secret, unit) in inputs.items():
        small, large = (cpu_seconds(find_leak, secret, [unit * (n // len(unit))]) for n in (100_000, 1_000_000))
        print(f"{name:20} 100,000 characters: {small:.2f} s, 1,000,000: {large:.2f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--labelled", type=Path)
    parser.add_argument("--conversations", type=Path)
    options = parser.parse_args()
    if options.labelled:
        report_accuracy(read_rows(options.labelled))
    if options.conversations:
        report_false_alarms(read_rows(options.conversations))
    if not options.labelled and not options.conversations:
        report_speed()


if __name__ == "__main__":
    main()
