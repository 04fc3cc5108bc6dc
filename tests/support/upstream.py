"""A provider on a real socket, whose models answer from scripts and record what they were sent."""

import asyncio
import inspect
import json
from collections import defaultdict, deque
from collections.abc import AsyncIterable
from functools import cached_property, partial

from aiohttp import web

from advisor_gate.scripted import sse
from advisor_gate.scripted.wires import WIRES
from tests.support import rules
from tests.support.answers import Raw, as_raw, error

COUNTED_TOKENS = 42


class Request:
    def __init__(self, protocol, http, raw):
        self.protocol, self.wire = protocol, WIRES[protocol]
        self.path, self.query, self.headers, self.raw = http.path, http.query_string, http.headers, raw
        self.sent = b""  # The body of the answer, so far.
        self.hung_up = asyncio.Event()  # Set if the caller leaves before the answer is complete.

    @cached_property
    def json(self):
        return json.loads(self.raw)

    @cached_property
    def history(self):
        """The conversation as a flat list of `Part`."""
        return self.wire.history(self.json)

    @property
    def text(self):
        return "\n".join(part.text for part in self.history)


class Script:
    """One model. `tests.support.answers` says what an answer can be."""

    def __init__(self):
        self.requests = []
        self.queue = deque()
        self.default = None

    def will(self, *answers):
        self.queue.extend(answers)

    def always(self, answer):
        """The answer whenever the queue is empty."""
        self.default = answer

    @property
    def last(self):
        return self.requests[-1]


class Upstream:
    """`upstream["name"]` is the script of that model. Token counts are recorded there, and need no answer."""

    def __init__(self, *, strict=True, tls=None):
        self.strict, self._tls = strict, tls
        self.complaints = []  # Requests that broke the API's rules (if `strict`) or had no answer scripted.
        self._scripts = defaultdict(Script)

    def __getitem__(self, model):
        return self._scripts[model]

    def base_url(self, protocol):
        return self.url if protocol == "anthropic" else f"{self.url}/v1"

    async def __aenter__(self):
        app = web.Application(client_max_size=2**30)
        app.add_routes([web.post(wire.PATH, partial(self._serve, name)) for name, wire in WIRES.items()])
        app.router.add_post("/v1/messages/count_tokens", partial(self._serve, "anthropic"))
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=self._tls, backlog=1024).start()
        self.url = f"{'https' if self._tls else 'http'}://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def _serve(self, protocol, http):
        request = Request(protocol, http, await http.read())
        response = web.StreamResponse()
        try:
            await _send(await self._answer(request), request, http, response)
        except ConnectionError:
            request.hung_up.set()
        except asyncio.CancelledError:
            request.hung_up.set()
            raise
        return response

    async def _answer(self, request):
        try:
            answer = self._choose(request)
            while callable(answer):
                answer = answer(request)
                if inspect.isawaitable(answer):
                    answer = await answer
            return as_raw(answer, request)
        except Exception as fault:
            return self._complain(f"cannot answer: {fault!r}")(request)

    def _choose(self, request):
        model = request.json["model"]
        script = self[model]
        script.requests.append(request)
        if request.path.endswith("/count_tokens"):
            count = sse.encode({"input_tokens": COUNTED_TOKENS})
            return Raw([count], headers={"content-type": "application/json"})
        if self.strict and (faults := rules.faults(request.protocol, request.json, request.history)):
            return self._complain(f"{model}: {'; '.join(faults)}")
        answer = script.queue.popleft() if script.queue else script.default
        if answer is None:
            return self._complain(f"{model}: nothing is scripted for request {len(script.requests)}")
        return answer

    def _complain(self, message):
        self.complaints.append(message)
        return error(400, message)


async def _send(raw, request, http, response):
    response.set_status(raw.status)
    response.headers.update(raw.headers)
    try:
        if raw.before:
            await raw.before(http.transport)
        await response.prepare(http)
        async for chunk in _each(raw.chunks):
            if callable(chunk):
                await chunk(http.transport)
            else:
                request.sent += chunk
                await response.write(chunk)
    except EOFError:
        pass


async def _each(chunks):
    if isinstance(chunks, AsyncIterable):
        async for chunk in chunks:
            yield chunk
    else:
        for chunk in chunks:
            yield chunk
