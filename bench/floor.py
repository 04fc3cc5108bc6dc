"""What aiohttp itself costs: a plain relay that parses, checks, logs and stores nothing.

Usage: floor.py PORT EXECUTOR_URL MODEL EXECUTOR_MODEL hold|live
"""

import asyncio
import sys

import aiohttp
import uvloop
from aiohttp import web


async def main(port: str, url: str, model: str, executor: str, mode: str) -> None:
    session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))

    async def relay(request: web.BaseRequest) -> web.StreamResponse:
        if request.method == "GET":
            return web.Response()
        body = (await request.content.read()).replace(f'"{model}"'.encode(), f'"{executor}"'.encode(), 1)
        async with session.post(url + request.path, data=body) as answer:
            if mode == "hold":
                return web.Response(body=await answer.read())
            response = web.StreamResponse()
            await response.prepare(request)
            while chunk := await answer.content.readany():
                await response.write(chunk)
            return response

    runner = web.ServerRunner(web.Server(relay, access_log=None))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", int(port), backlog=1024).start()
    await asyncio.Future()


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
