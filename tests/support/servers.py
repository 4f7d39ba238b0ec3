"""Loopback HTTP servers that count what they send, and misbehave on request."""

import contextlib
import html
import http.client
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, quote, unquote, urlsplit


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        server = self.server
        with server.lock:
            server.requests.append(self.path)
            server.open_requests += 1
            server.most_at_once = max(server.most_at_once, server.open_requests)
            fault = server.faults(self.path)
        time.sleep(server.delay)
        with server.lock:
            server.open_requests -= 1
        self.close_connection = fault in ("drop", "cut")
        if fault == "drop":
            return
        fault = (fault, {}, b"") if isinstance(fault, int) else fault
        status, headers, body = fault if isinstance(fault, tuple) else server.answer(self)
        if fault == "short" and status == 206:  # Well formed, but not all that was asked for.
            body = body[: len(body) // 2]
        self.send_response(status)
        if self.command == "GET":
            headers.pop("Content-Length", None)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            with server.lock:
                server.sent += len(body)
            self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


class _Server(ThreadingHTTPServer):
    """`faults` maps a request's path to None, a status, a whole reply, "drop", "cut" or "short"."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lock = threading.Lock()
        self.faults = lambda path: None
        self.requests = []
        self.delay = self.sent = self.open_requests = self.most_at_once = 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        pass  # Clients hang up on reads that they no longer need.

    def fail_at_first(self, *faults):
        """Meet the first requests for each path with these faults, one each."""
        left = {}
        self.faults = lambda path: next(left.setdefault(path, iter(faults)), None)


class FileServer(_Server):
    """Serves a folder, with index pages of `page` entries."""

    def __init__(self, folder, page=1000, ranges=True):
        super().__init__()
        self.folder, self.page, self.ranges = Path(folder), page, ranges

    def answer(self, request):
        parts = urlsplit(request.path)
        path = self.folder / unquote(parts.path).lstrip("/")
        if path.is_dir():
            first = int(parse_qs(parts.query).get("from", ["0"])[0])
            names = [p.name + "/" * p.is_dir() for p in sorted(path.iterdir())]
            links = ["../", "?C=N;O=D", "/", *map(quote, names[first : first + self.page])]
            text = "".join(f'<a href="{html.escape(link)}">entry</a>' for link in links)
            if first + self.page < len(names):
                text += f'<a rel="next" href="?from={first + self.page}">more</a>'
            return 200, {"Content-Type": "text/html"}, text.encode()
        if not path.exists():
            return 404, {}, b""
        headers = {"ETag": f'"{path.stat().st_mtime_ns}"'}
        if self.ranges and (span := request.headers.get("Range")):
            start, last = map(int, span.removeprefix("bytes=").split("-"))
            with open(path, "rb") as file:
                file.seek(start)
                return 206, headers, file.read(last + 1 - start)
        return 200, headers, path.read_bytes()


class Hub(FileServer):
    """Serves a flat folder as the Hugging Face dataset `me/data`."""

    def answer(self, request):
        path = urlsplit(request.path).path
        if "/resolve/main/" in path:
            request.path = path.partition("/resolve/main")[2]
            return super().answer(request)
        reply = {"id": "me/data"}
        if "/tree/" in path:
            found = [(file.name, file.stat()) for file in sorted(self.folder.iterdir())]
            reply = [
                {"type": "file", "path": name, "size": stat.st_size, "oid": str(stat.st_mtime_ns)}
                for name, stat in found
            ]
        return 200, {"Content-Type": "application/json"}, json.dumps(reply).encode()


class Relay(_Server):
    """Stands before another loopback server, so that it can misbehave too."""

    def __init__(self, port):
        super().__init__()
        self.port = port

    def answer(self, request):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(request.command, request.path, headers=dict(request.headers))
            reply = connection.getresponse()
            headers = {k: v for k, v in reply.getheaders() if k not in ("Connection", "Server")}
            return reply.status, headers, reply.read()
