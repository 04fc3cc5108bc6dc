"""A recorded run, sent through a gate turn by turn, between its own executor and an advisor that approves."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web
from msgspec import Raw, json

from advisor_gate.scripted import chat
from advisor_gate.scripted.turns import Json, Reply
from bench import replies
from bench.claims import Recording
from bench.clients import KEY, MODEL
from bench.gates import EXECUTOR, Failure, Running


@dataclass
class Player:
    """The agent and both of its models. One turn is in flight at a time."""

    client: aiohttp.ClientSession
    url: str = ""
    _turn: Json = field(default_factory=dict)
    _asked: list[str] = field(default_factory=list)

    async def play(self, gate: Running, run: Recording, session: str | None) -> list[tuple[int, str]]:
        """Each review: the turn that it held, and all the text that the advisor was sent."""
        headers = {"authorization": f"Bearer {KEY}", "content-type": "application/json"}
        headers |= {"x-session-id": session} if session else {}
        tools = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in run.tools]
        request = {"model": MODEL} | ({"tools": tools} if tools else {})
        history, reviews = [Raw(json.encode(message)) for message in run.messages], []
        for at in run.turns:
            self._turn, self._asked = run.messages[at], []
            body = json.encode(request | {"messages": history[:at]})
            async with self.client.post(gate.url + chat.PATH, data=body, headers=headers) as response:
                if response.status != 200:
                    raise Failure(f"{gate.gate.name}: HTTP {response.status}: {await response.text()}")
                got = (await response.json())["choices"][0]["message"]
            if chat.history({"messages": [got]}) != chat.history({"messages": [self._turn]}):
                raise Failure(f"{gate.gate.name}: the agent did not get the recorded turn")
            reviews += [(at, question) for question in self._asked]
        return reviews

    async def executor(self, request: web.Request) -> web.Response:
        await request.read()
        completion = chat.body(
            Reply(stop="tool_calls" if self._turn.get("tool_calls") else None), {"model": EXECUTOR}
        )
        completion["choices"][0]["message"] = self._turn
        return web.json_response(completion)

    async def advisor(self, request: web.Request) -> web.Response:
        self._asked.append("".join(part.text for part in chat.history(await request.json())))
        return web.Response(body=replies.verdict("chat", redo=False), content_type="application/json")


@asynccontextmanager
async def playing() -> AsyncIterator[Player]:
    async with aiohttp.ClientSession() as client:
        player, app = Player(client), web.Application(client_max_size=2**30)
        app.router.add_post(f"/executor{chat.PATH}", player.executor)
        app.router.add_post(f"/advisor{chat.PATH}", player.advisor)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            player.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
            yield player
        finally:
            await runner.cleanup()
