"""One long conversation in which every task is sent back, so that each turn has more plans to put back."""

import json
import random
from dataclasses import replace

from bench import clients, conversations, replies
from bench.conversations import CLAIM_MARK, CONVERSATION_MARK, LONG, Step
from bench.text import text
from bench.turns import Turn


class Tasks:
    def __init__(self, number: int, seed: int) -> None:
        self._number, self._rng = number, random.Random(seed)
        opening = conversations.conversation(self._rng, LONG, 8000)
        self._request = clients.request("anthropic", replace(opening, steps=())) | {"messages": []}

    def next(self) -> Turn:
        messages, rng = self._request["messages"], self._rng
        mark = CONVERSATION_MARK.replace("00000000", f"{self._number:08}")
        messages.append({"role": "user", "content": f"{mark} {text(rng, 'prose', 2000)}"})
        body, plans = json.dumps(self._request).encode(), len(messages) // 2
        claim, answer = f"{text(rng, 'prose', 600)} {CLAIM_MARK}", text(rng, "prose", 600)
        messages.append({"role": "assistant", "content": answer})
        events = [replies.events("anthropic", Step(said), self._request) for said in (claim, answer)]
        path, headers = clients.path("anthropic", LONG), clients.headers("anthropic", LONG, mark)
        return Turn("anthropic", path, headers, body, self._number, events, "REDO", plans=plans)
