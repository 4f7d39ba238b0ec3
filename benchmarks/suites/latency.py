"""A folder over HTTP, with and without 30 ms added to each request."""

import contextlib
import socket
import subprocess
import sys
from pathlib import Path

from benchmarks.contenders import stored
from benchmarks.harness.contender import Contender

ADDED = 0.03


def serve(folder, delay, descriptor):
    """A server that costs little, since it shares the cores with the loader."""
    import asyncio

    from aiohttp import web

    @web.middleware
    async def late(request, handler):
        await asyncio.sleep(float(delay))
        file = Path(folder, request.match_info["filename"])
        return web.Response(body=file.read_bytes()) if file.is_file() else await handler(request)

    application = web.Application(middlewares=[late])
    application.router.add_static("/", folder, show_index=True)
    web.run_app(application, sock=socket.socket(fileno=int(descriptor)), print=None)


@contextlib.contextmanager
def served(folder, delay):
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        code = f"import sys; from {__name__} import serve; serve(*sys.argv[1:])"
        command = [sys.executable, "-c", code, folder, str(delay), str(listener.fileno())]
        root = Path(__file__).parents[2]
        with subprocess.Popen(command, pass_fds=[listener.fileno()], cwd=root) as server:
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            finally:
                server.kill()


def run(bench):
    folder = bench.data.linked()
    with served(folder, 0) as near, served(folder, ADDED) as far:
        places = {"local": folder, "HTTP": near, "HTTP, 30 ms": far}
        contenders = [
            Contender(name, stored.stream, {"source": "ImageFolder", "location": location})
            for name, location in places.items()
        ]
        table = bench.race("Training recipe, first epoch", contenders)
    bench.figure("30 ms / none", table.median("HTTP, 30 ms") / table.median("HTTP"), at_least=0.7)
