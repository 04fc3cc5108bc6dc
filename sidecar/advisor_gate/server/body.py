"""Reading a request's body within its limits."""

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError

from advisor_gate.config.schema import Server
from advisor_gate.protocols.rawjson import Bytes
from advisor_gate.server.capacity import Share
from advisor_gate.server.errors import GateError
from advisor_gate.server.watchdog import Watchdog

_UPLOAD_IDLE = ("the limit for uploads", 60_000)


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
        share.take(len(first))
        if http.content.at_eof():
            return first
        body = bytearray(first)
        async with Watchdog("the request body", 408, _UPLOAD_IDLE) as watchdog:
            while chunk := await http.content.readany():
                check(len(body) + len(chunk))
                share.take(len(chunk))
                body += chunk
                watchdog.progress()
    except (web.RequestPayloadError, HttpProcessingError):
        raise GateError(400, "the request body does not match its content-encoding or framing") from None
    return body
