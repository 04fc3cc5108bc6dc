"""Agents that retry, race themselves, hang up, fork, and copy one another's conversations."""

import asyncio
import copy
import itertools
import random

import aiohttp

from advisor_gate.scripted.wires import WIRES
from tests.faults.config import POLICIES
from tests.faults.referee import Attempt
from tests.support import Agent
from tests.support.dialects import DIALECTS

CALLERS = [f"sk-caller{number}" for number in range(5)]
# Conversations begin alike, as they do in a batch of jobs.
TASKS = [f"<U99999999{number}>" for number in range(3)]
HANG_SECONDS = 45


class Crowd:
    """`gates` are those that are up; `on_turn` hears of every request."""

    def __init__(self, referee, gates, seed, on_turn):
        self.referee, self.gates, self.on_turn = referee, gates, on_turn
        self.turns = self.limit = 0
        self._rngs = (random.Random(f"{seed} {number}") for number in itertools.count())

    async def work(self, until_turn, agents):
        async def one_after_another():
            while self.turns < self.limit:
                await Conversation(self, http, next(self._rngs)).run()

        self.limit = until_turn
        connector, patient = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout()
        async with aiohttp.ClientSession(connector=connector, timeout=patient) as http:
            await asyncio.gather(*(one_after_another() for _ in range(agents)))


class Conversation:
    def __init__(self, crowd, http, rng):
        self.crowd, self.http, self.rng, self.referee = crowd, http, rng, crowd.referee
        self.protocol = rng.choice(list(WIRES))
        self.model = f"{rng.choice(list(POLICIES))}-{self.protocol}"
        self.key, self.session = rng.choice(CALLERS), self._new_session()
        self.history, self.calls, self.own, self.owed = [], [], [], []

    def _new_session(self):
        return f"{self.rng.getrandbits(64):x}" if self.rng.random() < 0.85 else None

    async def run(self):
        rng = self.rng
        for _ in range(rng.randint(2, 9)):
            mark = self.referee.mark("U") if self.history else rng.choice(TASKS)
            if self.history and rng.random() < 0.15:
                self._change_hands()
            turns = [self._turn(mark)]
            if rng.random() < 0.1:  # other work in the same session, racing for its reviews
                turns += [self._copy()._turn(self.referee.mark("U")) for _ in range(3)]
            if rng.random() < 0.05:  # another caller, who sends the very same words and session id
                turns.append(self._copy()._taken_by_another_caller()._turn(mark))
            if not (await asyncio.gather(*turns))[0]:
                return

    def _copy(self):
        twin = copy.copy(self)
        twin.rng = random.Random(self.rng.random())
        return twin

    def _taken_by_another_caller(self):
        # A new caller each time, since one who came back would be owed their old plans.
        self.key, self.owed = f"sk-guest{self.rng.getrandbits(48)}", self.own
        return self

    def _change_hands(self):
        change = self.rng.choice(["forked", "copied", "edited"])
        self.referee.seen[f"conversations {change}"] += 1
        if change == "forked":
            self.session = self._new_session()
        elif change == "copied":
            self._taken_by_another_caller()
        else:
            task = self.referee.mark("U")
            self.history = [{"role": "user", "content": task}, *self.history[1:]]
            self.own = self.owed = [task, *self.own[1:]]

    async def _turn(self, mark):
        results = [(call, mark) for call in self.calls]
        added = DIALECTS[self.protocol].results(results) if results else [{"role": "user", "content": mark}]
        for _ in range(4):
            if self.crowd.turns >= self.crowd.limit:
                break
            copies = 3 if self.rng.random() < 0.05 else 1
            answers = await asyncio.gather(*[self._attempt(mark, added) for _ in range(copies)])
            if answers := [answer for answer in answers if answer]:
                agent, said = self.rng.choice(answers)
                self.history, self.calls = agent.history, agent.calls
                self.own = [*self.own, mark, said.mark]
                # The plans that were owed stay so, and the one that led to this reply joins them.
                led_here = said.context[said.context.index(mark) :]
                self.owed = [*self.owed, *led_here, said.mark]
                return True
        return False

    async def _attempt(self, mark, added):
        crowd, referee, rng = self.crowd, self.referee, random.Random(self.rng.random())
        crowd.turns += 1
        crowd.on_turn(crowd.turns)
        name = f"turn-{crowd.turns}"
        own, owed = [*self.own, mark], [*self.owed, mark]
        attempt = referee.attempts[name] = Attempt(name, rng, self.key, self.model, self.session, own, owed)
        gate = crowd.gates[int(rng.random() * len(crowd.gates))]
        process = gate.process
        options = {"stream": rng.random() < 0.7, "session": self.session, "key": self.key, "user": name}
        headers = {"x-team-secret": self.key}
        agent = Agent(self.http, gate, self.protocol, model=self.model, headers=headers, **options)
        agent.history = self.history

        asking = asyncio.create_task(agent.send(*added))
        leaves_at = rng.choice(["executor", "advisor", "rerun"]) if rng.random() < 0.1 else None

        def reached(stage):
            if stage == leaves_at:
                asyncio.get_running_loop().call_later(rng.choice([0, 0.002, 0.01]), asking.cancel)

        attempt.reached = reached
        await asyncio.wait([asking], timeout=HANG_SECONDS)
        referee.check("no request hangs", asking.done(), attempt)
        turn = None
        if not asking.done() or asking.cancelled():
            asking.cancel()
            referee.seen["injected disconnect"] += 1
        elif isinstance(asking.exception(), aiohttp.ClientError):
            killed = gate not in crowd.gates or gate.process is not process
            referee.check("a request fails only for a reason", killed, asking.exception(), attempt)
            referee.seen["requests lost to kill -9"] += 1
        elif asking.exception():
            referee.check("a client can read what it gets", False, asking.exception(), agent.received)
        else:
            turn = asking.result()
        said = referee.client_got(attempt, agent.received, turn)
        attempt.reached = lambda stage: None  # lets go of the response
        return said and (agent, said)
