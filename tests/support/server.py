"""A web server on loopback, which can misbehave and can stand in for the Hugging Face hub."""

import json
import re
import threading
from contextlib import contextmanager, suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

SIGNATURE = "Signature=SECRET%2F%27%7E"  # which is void if a client escapes it in another way
_SIGNING = threading.Lock()


class Server(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder = Path(folder).absolute()
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []  # the path and the headers of each
        self.sent = []  # the size of each body
        # A status, or "whole", "cut", "partial", "silent", "shifted", "new" or "no ranges".
        self.fault = lambda path: None
        self.retry_after = "0"
        self.refusal_headers = {}
        self.pages = {}  # the HTML of a folder, by its path
        self.store = None  # where a hub redirects to
        self.signed = []  # for each address that a hub gave out, its range and its uses left
        self.uses = 10**9  # after which such an address expires
        self.serves_any_range = True  # if it was signed for none
        self.refused = 0
        self.closing = threading.Event()

    def handle_error(self, request, client_address):
        """A client may hang up."""


@contextmanager
def serving(folder="."):
    with Server(folder) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()


@contextmanager
def counting_rounds():
    """A list that gains an item for each batch of concurrent requests."""
    from tflops.sources.remote.ranges import WebFile

    rounds, fetch = [], WebFile.fetch
    WebFile.fetch = lambda self, spans: (rounds.append(len(spans)), fetch(self, spans))[1]
    try:
        yield rounds
    finally:
        WebFile.fetch = fetch


class _Handler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        paths = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())["paths"]
        found = [self.server.folder / path for path in paths]
        self._json([self._entry(each) for each in found if each.exists()])

    def do_GET(self):
        server, path = self.server, unquote(urlsplit(self.path).path)
        server.requests.append((self.path, self.headers))
        fault = server.fault(path)
        if isinstance(fault, int):
            self._reply(fault, **{"Retry-After": server.retry_after, **server.refusal_headers})
        elif server.signed and not self._is_signed():
            server.refused += 1
            self._reply(403)
        elif path in server.pages:
            self._reply(200, server.pages[path].encode(), **{"Content-Type": "text/html"})
        elif fault == "silent":
            server.closing.wait()
        elif server.store:
            self._as_the_hub(path)
        elif (file := server.folder / path.lstrip("/")).is_file():
            self._send(file, fault)
        else:
            self.directory = str(server.folder)
            super().do_GET()

    def _is_signed(self):
        """Like the hub's store: for the one range that the hub was asked for, and not for ever."""
        query = re.fullmatch(rf"{SIGNATURE}(\d+)", urlsplit(self.path).query)
        if not query:
            return False
        address = self.server.signed[int(query[1])]
        address["uses"] -= 1
        is_open = address["range"] is None and self.server.serves_any_range
        return address["uses"] >= 0 and (is_open or address["range"] == self.headers["Range"])

    def _send(self, file, fault):
        size = file.stat().st_size
        start, last = 0, size - 1
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if is_partial := asked and fault != "whole":
            start, last = int(asked[1]) + (fault == "shifted"), min(last, int(asked[2]))
            if start >= size or fault == "no ranges":
                return self._reply(416, **{"Content-Range": f"bytes */{size}"})
            if fault == "partial":
                last = min(last, start + max(99, (last - start) // 2))
        self.send_response(206 if is_partial else 200)
        if is_partial:
            self.send_header("Content-Range", f"bytes {start}-{last}/{size}")
        self.send_header("Content-Length", str(length := last - start + 1))
        self.send_header("ETag", '"2"' if fault == "new" else '"1"')
        self.end_headers()
        self.server.sent.append(length)
        self.close_connection = fault == "cut"
        with open(file, "rb") as stream, suppress(OSError):
            self.connection.sendfile(stream, start, length // 2 if fault == "cut" else length)
        return None

    def _as_the_hub(self, path):
        if file := re.fullmatch(r"/owner/repo/resolve/[^/]+/(.+)", path):
            store, address = self.server.store, {"range": self.headers["Range"]}
            with _SIGNING:
                store.signed.append(address | {"uses": store.uses})
                query = f"{SIGNATURE}{len(store.signed) - 1}"
            self._reply(302, Location=f"{store.url}/{file[1]}?{query}")
        elif tree := re.fullmatch(r"/api/models/owner/repo/tree/[^/]+/?(.*)", path):
            folder = self.server.folder / tree[1]
            if not folder.is_dir():
                return self._reply(404, **{"X-Error-Code": "EntryNotFound"})
            found = folder.rglob("*") if "recursive=true" in self.path.lower() else folder.iterdir()
            self._json(list(map(self._entry, found)))
        elif re.fullmatch(r"/api/models/owner/repo(/revision/[^/]+)?", path):
            self._json({"id": "owner/repo", "sha": "0" * 40})
        else:
            self._reply(404, **{"X-Error-Code": "RepoNotFound"})
        return None

    def _entry(self, path):
        name, kind = path.relative_to(self.server.folder), "file" if path.is_file() else "directory"
        return {"type": kind, "path": str(name), "size": path.stat().st_size, "oid": "0" * 40}

    def _json(self, value):
        self._reply(200, json.dumps(value).encode())

    def _reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)
