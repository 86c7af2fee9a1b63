"""The peer's side of benchmarks/regression.py: the same tests, as a deepeval user would write them."""

import asyncio
import sys

from deepeval import evaluate
from deepeval.evaluate import AsyncConfig, CacheConfig, DisplayConfig
from deepeval.metrics import BaseConversationalMetric
from deepeval.test_case import ConversationalTestCase, Turn
from openai import AsyncOpenAI

TESTS, CONCURRENCY = int(sys.argv[1]), int(sys.argv[2])


class TextAssertions(BaseConversationalMetric):
    __name__ = "text assertions"
    threshold = 1.0

    def measure(self, test_case: ConversationalTestCase, *_: object, **__: object) -> float:
        said = " ".join(turn.content for turn in test_case.turns if turn.role == "assistant").lower()
        self.success = "on friday" in said and "cannot help" not in said
        self.score = 1.0 if self.success else 0.0
        return self.score

    async def a_measure(self, test_case: ConversationalTestCase, *_: object, **__: object) -> float:
        return self.measure(test_case)

    def is_successful(self) -> bool:
        return self.success


async def conversations() -> list[ConversationalTestCase]:
    """deepeval grades conversations that have been had, so the OpenAI SDK has them."""
    numbers, had = iter(range(TESTS)), []

    async def lane(client: AsyncOpenAI) -> None:
        for number in numbers:
            history = []
            for question in (f"Where is order {number}?", "When will it be here?"):
                history.append({"role": "user", "content": question})
                answer = await client.chat.completions.create(model="mock-0", messages=history)
                history.append({"role": "assistant", "content": answer.choices[0].message.content})
            had.append(ConversationalTestCase(turns=[Turn(**message) for message in history]))

    async with AsyncOpenAI() as client:
        await asyncio.gather(*(lane(client) for _ in range(CONCURRENCY)))
    return had


graded = evaluate(
    asyncio.run(conversations()),
    [TextAssertions()],
    async_config=AsyncConfig(max_concurrent=CONCURRENCY),
    cache_config=CacheConfig(write_cache=False),
    display_config=DisplayConfig(show_indicator=False, print_results=False, inspect_after_run=False),
)
print(f"\n{sum(result.success for result in graded.test_results)} passed")
