"""Serves the story's models on all three protocols, to any key."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

from aiohttp import web

from advisor_gate.scripted.story import MODELS
from advisor_gate.scripted.turns import Reply
from advisor_gate.scripted.wires import WIRES, Wire, render

Listener = Callable[[str, Reply], None]


@asynccontextmanager
async def serve_models(host: str, port: int, on_reply: Listener) -> AsyncIterator[int]:
    """Yields the port in use. `on_reply` hears each model's name and what it said."""
    app = web.Application(client_max_size=32 * 2**20)
    app.add_routes([web.post(wire.PATH, partial(_answer, wire, on_reply)) for wire in WIRES.values()])
    runner = web.AppRunner(app)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port).start()
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


async def _answer(wire: Wire, on_reply: Listener, request: web.Request) -> web.Response:
    try:
        body = await request.json()
        name, history = str(body["model"]), wire.history(body)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        return web.json_response(wire.error(400, f"malformed request: {error!r}"), status=400)
    if name not in MODELS:
        message = f"unknown model {name!r}; the scripted models are {' and '.join(MODELS)}"
        return web.json_response(wire.error(404, message), status=404)
    reply = MODELS[name](history, bool(body.get("tools")))
    on_reply(name, reply)
    content_type, chunks = render(wire, reply, body)
    return web.Response(body=b"".join(chunks), content_type=content_type)
