"""The gate's own endpoints."""

from urllib.parse import unquote

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from advisor_gate.config.load import Snapshot
from advisor_gate.console import wants_page
from advisor_gate.errors import GateError
from advisor_gate.server.access import admit_reader
from advisor_gate.trail.recorder import Recorder

HEALTH = ("/healthz", "/readyz")


def probe(http: web.BaseRequest, snapshot: Snapshot, draining: bool) -> web.Response | None:
    """Readiness never depends on an upstream or the store: a pod's network may come up after we do."""
    match http.path:
        case "/healthz":
            return web.json_response({"status": "ok"})
        case "/readyz":
            state = {"status": "draining" if draining else "ready", "config": snapshot.hashes}
            return web.json_response(state, status=503 if draining else 200)
        case "/metrics":
            return web.Response(body=generate_latest(), headers={"content-type": CONTENT_TYPE_PLAIN_0_0_4})
    return None


def lists_models(path: str, snapshot: Snapshot) -> bool:
    """The provider knows nothing of the names that the gate gives."""
    return path == "/v1/models" or unquote(path.removeprefix("/v1/models/")) in (
        *snapshot.gates,
        *snapshot.routes,
    )


async def page(
    http: web.BaseRequest, path: str, snapshot: Snapshot, recorder: Recorder, client_id: str
) -> web.Response:
    # Agents send HEAD / to warm a connection.
    if path.split("/")[1:2] in (["tasks"], ["reviews"], ["report"]) or (path, http.method) == ("/", "GET"):
        await admit_reader(http, snapshot)
        return await _trail(http, recorder, client_id)
    response = None
    if http.method in ("GET", "HEAD"):
        match path:
            case "/routes":
                response = web.json_response(routes(snapshot))
            case "/v1/models":
                response = web.json_response(_models(snapshot))
            case _ if path.startswith("/v1/models/"):
                response = web.json_response(_model(unquote(path.removeprefix("/v1/models/"))))
            case _:
                response = probe(http, snapshot, draining=False)
    if response is None:
        raise GateError(404, "no such endpoint; a provider's paths begin with /v1")
    return response


async def _trail(http: web.BaseRequest, recorder: Recorder, client_id: str) -> web.Response:
    from advisor_gate.console.pages import Console  # most gates never need it
    from advisor_gate.trail.query import Scope

    scope = Scope(client=client_id, pod=recorder.pod if recorder.shares_store else None)
    forward = recorder.courier.add if recorder.courier else None
    response = await Console(http, recorder.store, scope, recorder.flush, forward).answer()
    if response.status == 200:
        recorder.keep_up()
    return response


def error_page(http: web.BaseRequest, error: GateError) -> web.Response | None:
    """None unless the caller is a browser."""
    if not wants_page(http):
        return None
    from advisor_gate.console.pages import error_page

    return error_page(error)


def routes(snapshot: Snapshot) -> dict[str, object]:
    return {
        "data": [{"model": name, "provider": route.upstream.name} for name, route in snapshot.routes.items()],
        "routers": [
            {
                "model": name,
                "algorithm": "advisor",
                "targets": [gate.executor.name],
                "judges": [gate.advisor.name],
            }
            for name, gate in snapshot.gates.items()
        ],
    }


def _model(name: str) -> dict[str, object]:
    """With the fields of both Anthropic's and OpenAI's, so that either SDK reads it."""
    shared = {"type": "model", "object": "model", "owned_by": "advisor-gate"}
    return {"id": name, "display_name": name, **shared, "created": 0, "created_at": "1970-01-01T00:00:00Z"}


def _models(snapshot: Snapshot) -> dict[str, object]:
    names = [*snapshot.gates, *snapshot.routes]
    return {
        "object": "list",
        "data": list(map(_model, names)),
        "has_more": False,
        "first_id": names[0] if names else None,
        "last_id": names[-1] if names else None,
    }
