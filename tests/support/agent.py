"""A client that keeps its own history, and looks the same in every protocol."""

import copy
import io
import json
import re
import uuid
from functools import cached_property

from advisor_gate.scripted.wires import WIRES
from tests.support.dialects import DIALECTS

CALLER_KEY = "sk-the-callers-key"


class Turn:
    """One response. It is decoded only when asked, so it may be any bytes."""

    def __init__(self, dialect, response, raw):
        self._dialect, self.status, self.headers, self.raw = dialect, response.status, response.headers, raw
        self.source = self.headers.get("x-gateway-route-source")
        self.streamed = response.content_type == "text/event-stream"

    def __repr__(self):
        return f"<Turn {self.status} {self.source} {self.raw[-400:]!r}>"

    @cached_property
    def events(self):
        """The data of each complete event."""
        *frames, _ = re.sub(rb"\r\n?", b"\n", self.raw).split(b"\n\n")
        data = [b"\n".join(re.findall(rb"(?m)^data: ?(.*)", frame)) for frame in frames]
        return ["[DONE]" if text == b"[DONE]" else json.loads(text) for text in data if text]

    @cached_property
    def json(self):
        """The body, or what the events add up to: None for a stream that did not end well."""
        return self._dialect.assemble(self.events) if self.streamed else json.loads(self.raw)

    @property
    def error(self):
        """The message of the error in the body or the stream, or None."""
        for event in self.events if self.streamed else [self.json]:
            match event:
                case {"error": {"message": text}} | {"response": {"error": {"message": text}}}:
                    return text
                case {"type": "error", "message": text}:
                    return text
        return None

    def read(self):
        assert self.status == 200 and self.json, f"not a complete turn: {self}"
        return self._dialect.read(self.json)

    @property
    def text(self):
        return self.read()[0]

    @property
    def calls(self):
        return self.read()[1]


class Agent:
    """`session` is an id, True for a new one, or None. `fields` go into every request's body."""

    def __init__(
        self,
        http,
        gate,
        protocol,
        *,
        model,
        stream=True,
        session=True,
        key=CALLER_KEY,
        tools=True,
        headers=None,
        **fields,
    ):
        self._http, self._dialect = http, DIALECTS[protocol]
        self.gate, self.path, self.stream = gate, WIRES[protocol].PATH, stream
        self.session = str(uuid.uuid4()) if session is True else session
        self.headers = {"content-type": "application/json"} | self._dialect.headers(key) | (headers or {})
        self.fields = {"model": model} | ({"tools": [self._dialect.tool()]} if tools else {}) | fields
        self.history = []  # In the protocol's own form. A failed turn leaves it as it was.
        self.calls = []
        self.sent = self.received = b""  # The latest request, and as much of its response as has arrived.

    async def say(self, text):
        return await self.send({"role": "user", "content": text})

    async def tool_result(self, text="ok"):
        """Answers every call of the last turn."""
        assert self.calls, "the last turn called no tool"
        return await self.send(*self._dialect.results([(call, text) for call in self.calls]))

    async def send(self, *messages):
        """Adds messages in the protocol's own form, and asks for the next turn."""
        history = [*self.history, *messages]
        turn = await self.post(self.body(history))
        if turn.status == 200 and turn.json:
            _, self.calls, reply = turn.read()
            self.history = [*history, *reply]
        return turn

    def body(self, history):
        return self._dialect.request(history, self.stream) | {"stream": self.stream} | self.fields

    async def post(self, body, path=None):
        """Sends any JSON or bytes with this agent's headers, and leaves the history alone."""
        self.sent, self.received = body if isinstance(body, bytes) else json.dumps(body).encode(), b""
        headers = ({self._dialect.session_header: self.session} if self.session else {}) | self.headers
        url, raw = self.gate.url + (path or self.path), b""
        async with self._http.post(
            url, data=io.BytesIO(self.sent), headers=headers, allow_redirects=False
        ) as response:
            async for chunk in response.content.iter_any():
                self.received = raw = raw + chunk
        return Turn(self._dialect, response, raw)

    def fork(self):
        """The same history under a new session."""
        twin = copy.copy(self)
        twin.history, twin.headers = copy.deepcopy(self.history), dict(self.headers)
        twin.session = str(uuid.uuid4())
        return twin
