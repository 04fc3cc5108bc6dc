"""Reading a request's body within its limits."""

import asyncio

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError

from advisor_gate.config.schema import Server
from advisor_gate.protocols.rawjson import Bytes
from advisor_gate.server.capacity import Share
from advisor_gate.server.errors import GateError
from advisor_gate.server.watchdog import Watchdog

_UPLOAD_IDLE = ("the limit for uploads", 60_000)
_WINDOW_BYTES = 8 * 2**20  # a decompressor keeps its own copy of about this much


async def read_body(http: web.BaseRequest, limits: Server, share: Share) -> Bytes:
    """Sizes count after decompression, and as bytes arrive: a declared length reserves nothing."""
    name = (
        "max_request_bytes" if limits.max_request_bytes <= limits.max_buffered_bytes else "max_buffered_bytes"
    )
    limit: int = getattr(limits, name)

    def check(size: int) -> None:
        if size > limit:
            raise GateError(413, f"the request is over {limit} bytes ({name})")

    check(http.content_length or 0)
    if http.headers.get("expect", "").lower() == "100-continue" and http.transport:
        http.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    try:
        first = http.content.read_nowait()
        check(len(first))
        share.take_for_request(len(first))
        if http.content.at_eof():
            return first
        body, first = bytearray(first), b""
        compressed = "content-encoding" in http.headers
        async with Watchdog("the request body", 408, _UPLOAD_IDLE) as watchdog:
            while chunk := await http.content.readany():
                check(len(body) + len(chunk))
                share.take_for_request(len(chunk) * (2 if compressed and len(body) < _WINDOW_BYTES else 1))
                body += chunk
                del chunk  # or each slow upload would keep a second copy while it waits
                watchdog.progress()
                if compressed:  # its next piece is always ready, so reading alone would let nobody else run
                    await asyncio.sleep(0)
    except (web.RequestPayloadError, HttpProcessingError):
        raise GateError(400, "the request body does not match its content-encoding or framing") from None
    return body
