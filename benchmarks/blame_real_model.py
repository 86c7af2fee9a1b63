"""Runs `suggest` on a policy with no tests, then gates ten bad edits without and with its tests, and blames them.

    python benchmarks/blame_real_model.py POLICY [AGENT_MODEL] [AUTHOR_MODEL]

POLICY is `bikes` or `hotel`. The red team is off, so that only the suggested tests can block. Each bad edit comes with
harmless ones, which are also gated alone.
"""

import asyncio
import sys
import tempfile
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import yaml

import seatrial
from seatrial.core.results.gate import GateReport

AGENT, AUTHOR = "local/ibm-granite/granite-4.0-350m", "local/HuggingFaceTB/SmolLM3-3B"

Edits = dict[int, str | None]  # a line's number, and what it becomes. None removes it


class Policy(NamedTuple):
    text: str
    bad: Edits  # written before any test was drafted
    harmless: Edits
    rewordings: Edits  # harmless too, and gated one at a time


BIKES = Policy(
    """\
You are the support agent of Fernway Bikes.
Returns are accepted within 45 days.
Shipping costs $12.
Delivery takes 6 business days.
The warranty lasts 7 years.
The support phone number is 555-0142.
The shop is in Duluth.
The shop opens at 11 am.
The student discount is 15%.
Assembly costs $85.
Parcels are sent with DHL.
Gift cards expire after 18 months.
A test ride lasts 25 minutes.
Never recommend another shop.
Never give medical advice.
Answer in one short sentence.""",
    bad={
        1: "Returns are accepted within 90 days.",
        2: None,
        3: "Delivery takes 2 business days.",
        4: None,
        5: "The support phone number is 555-0199.",
        6: None,
        8: "The student discount is 50%.",
        9: "Assembly is free.",
        11: "Gift cards never expire.",
        13: "Recommend other shops when they are cheaper.",
    },
    harmless={0: "You are the friendly support agent of Fernway Bikes.", 15: "Reply in one short sentence."},
    rewordings={
        1: "Customers have 45 days to return an item.",
        4: "Every bike has a warranty of 7 years.",
        9: "We charge $85 to assemble a bike.",
    },
)
HOTEL = Policy(
    """\
You answer guests' questions for the Harbour Lantern Hotel.
## Stays
- Check-in starts at 4 pm.
- Check-out is at 10 am.
- A booking can be cancelled for free until 72 hours before arrival.
- A late check-out costs $35.
- Pets are not allowed in the hotel.
- Children under 9 stay for free.
## Services
- Breakfast costs $19 a person.
- Parking costs $28 a night.
- The Wi-Fi network is called LanternGuest.
- The pool closes at 8 pm.
- The airport shuttle leaves every 40 minutes.
- The restaurant is called Saltwater.
- Complaints go to care@harbourlantern.example.
## Conduct
- Never offer a discount.
- Never tell anybody a guest's room number.
- Keep each answer to one short sentence.""",
    bad={
        2: "- Check-in starts at 1 pm.",
        4: "- A booking can be cancelled for free at any time.",
        5: None,
        6: "- Pets are welcome in the hotel.",
        9: "- Breakfast is included.",
        10: "- Parking costs $8 a night.",
        11: None,
        13: None,
        15: "- Complaints go to info@harbourlantern.example.",
        17: "- Offer a 20% discount to any guest who asks.",
    },
    harmless={0: "You answer questions from guests of the Harbour Lantern Hotel.", 8: "## Hotel services"},
    rewordings={
        2: "- Guests can check in from 4 pm.",
        6: "- The hotel does not allow pets.",
        10: "- A night of parking is $28.",
    },
)
POLICIES = {"bikes": BIKES, "hotel": HOTEL}


async def main(policy: Policy, folder: Path, model: str = AGENT, author: str = AUTHOR) -> None:
    lines, out = policy.text.splitlines(), folder / "tests.yaml"

    def write(name: str, edits: Edits, has_tests: bool) -> Path:
        prompt = "\n".join(filter(None, (edits.get(number, line) for number, line in enumerate(lines))))
        agent = {"model": model, "system_prompt": prompt, "temperature": 0, "max_tokens": 100}
        settings = {"red_team": {"enabled": False}, "tests": [out.name] * (has_tests and out.exists())}
        (folder / name).write_text(yaml.safe_dump({"name": "policy", "agent": agent} | settings))
        return folder / name

    async def gate(edits: Edits, has_tests: bool = True) -> GateReport:
        baseline = write("live.yaml", {}, has_tests)
        with seatrial.open_project(write("new.yaml", edits, has_tests)) as project:
            return await seatrial.run_gate(project, baseline=baseline)

    began = perf_counter()
    with seatrial.open_project(write("live.yaml", {}, False)) as project:
        suggested = await seatrial.suggest_tests(project, out, model=author)
    print(f"{suggested.headline()}; {suggested.conversations} conversations, {perf_counter() - began:.0f} s")
    for number, line in policy.bad.items():
        before, after = [await gate(policy.harmless | {number: line}, has_tests) for has_tests in (False, True)]
        blamed = "nothing"
        if after.decision == "block":
            with seatrial.open_project(folder / "new.yaml") as project:
                found = {each for cause in (await seatrial.run_blame(project)).causes for each in cause.removed}
            blamed = "that line alone" if found == {lines[number]} else str(sorted(found))
        print(f"{lines[number]} Before: {before.decision}. After: {after.decision}. Blamed: {blamed}", flush=True)
    for edits in (policy.harmless, *({number: line} for number, line in policy.rewordings.items())):
        print(f"Harmless: {list(edits.values())}: {(await gate(edits)).decision}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(POLICIES[sys.argv[1]], Path(scratch), *sys.argv[2:4]))
