"""A server of the 2025 protocol, on stdio or HTTP. Its tools do what their arguments tell them to."""

import json
import os
import secrets
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PAGE = 7
LONG_NAME = "find/" + "x" * 70
TOOLS = [
    {"name": "act", "description": "Has side effects."},
    {"name": "look", "annotations": {"readOnlyHint": True}},
    {"name": "조회", "inputSchema": {"type": "object", "properties": {"고객": {"type": "string"}}}},
    {"name": LONG_NAME},
    {"name": "unfit", "inputSchema": {"type": "object", "properties": {"a": {"$ref": "other.json"}}}},
    *({"name": f"{field}_{n}"} for field in ("tax", "law", "fx") for n in range(25)),
]


class HangUpError(Exception):
    pass


def answer(message, token):
    """The `result` or `error` of a request."""
    method, given = message["method"], message.get("params", {})
    if method == "initialize":
        about = {"name": "bare", "version": "1"}
        return {
            "result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
        }
    if method == "tools/list":
        start = int(given.get("cursor", 0))
        usual = {"inputSchema": {"type": "object"}, "description": f"Uses {token}."}
        more = {"nextCursor": str(start + PAGE)} if start + PAGE < len(TOOLS) else {}
        return {"result": {"tools": [usual | tool for tool in TOOLS[start : start + PAGE]], **more}}
    if method != "tools/call":
        return {"error": {"code": -32601, "message": "Unknown method"}}
    arguments = given["arguments"]
    if journal := arguments.pop("journal", None):
        with Path(journal).open("a") as file:
            print(json.dumps({"pid": os.getpid(), "key": given["_meta"]["uptier/idempotencyKey"]}), file=file)
    if arguments.get("then") == "hang up":
        raise HangUpError
    if arguments.get("then") == "hang":
        time.sleep(100)
    if "code" in arguments:
        return {"error": {"code": arguments["code"], "message": f"Refused for {token}."}}
    said = {"tool": given["name"], "arguments": arguments, "token": token, "key": os.environ.get("GOOD_KEY")}
    text = arguments.get("say") or json.dumps(said)
    content = [{"type": "text", "text": text.replace("HALF", "\ud83d") * arguments.get("times", 1)}]
    return {"result": {"content": content, "isError": arguments.get("fail", False)}}


def reply_to(message, token):
    return json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer(message, token)})


class HttpServer(ThreadingHTTPServer):
    def __init__(self, token):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.token, self.sessions, self.headers_seen = token, set(), []
        self.url = f"http://127.0.0.1:{self.server_port}/mcp"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message, server = json.loads(self.rfile.read(int(self.headers["content-length"]))), self.server
        server.headers_seen.append(self.headers)
        session = self.headers["mcp-session-id"]
        if self.headers["authorization"] != f"Bearer {server.token}":
            return self._send(401)
        if message["method"] == "initialize":
            server.sessions.add(session := secrets.token_hex())
        if session not in server.sessions:
            return self._send(404 if session else 400)
        if "id" not in message:
            return self._send(202)
        try:
            reply = reply_to(message, server.token)
        except HangUpError:
            return None
        status = message.get("params", {}).get("arguments", {}).get("status")
        return self._send(status) if status else self._send(200, f"data: {reply}\n\n", session)

    def _send(self, status, body="", session=""):
        self.send_response(status)
        self.send_header("content-type", "text/event-stream")
        self.send_header("mcp-session-id", session)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    token = os.environ.get("BARE_TOKEN")
    print("A banner, where only messages belong.", flush=True)
    print(f"Starting with {token}", file=sys.stderr, flush=True)
    for line in sys.stdin:
        if "id" in (message := json.loads(line)):
            print(reply_to(message, token), flush=True)
