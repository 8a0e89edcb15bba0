"""An OpenAI-compatible chat server on loopback, whose replies a test scripts. It needs the standard library alone."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class CutOff:
    """A reply that ran into the token limit."""

    text: str


@dataclass
class Refusal:
    status: int = 400


class Server(ThreadingHTTPServer):
    """`respond(messages)` gives each reply: text, a `CutOff` or a `Refusal`. A token is a word."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        self.keys = []
        self.respond = None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def script(self, *replies):
        """Give these replies in turn, and the last one from then on."""
        queue = list(replies)
        self.respond = lambda messages: queue.pop(0) if len(queue) > 1 else queue[0]

    @property
    def prompts(self):
        return [request["messages"] for request in self.requests]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.keys.append(self.headers["Authorization"])
        reply = self.server.respond(request["messages"]) if self.path == "/v1/chat/completions" else Refusal(404)
        if isinstance(reply, Refusal):
            return self._send(json.dumps({"error": {"message": "refused \x1b[31m[/]"}}), status=reply.status)
        text, finish = (reply.text, "length") if isinstance(reply, CutOff) else (reply, "stop")
        sent = sum(len(str(message["content"]).split()) for message in request["messages"])
        written = len(text.split())
        head = {"id": "chat-1", "created": 0, "model": request["model"]}
        usage = {"prompt_tokens": sent, "completion_tokens": written, "total_tokens": sent + written}
        if not request.get("stream"):
            choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": finish}
            return self._send(json.dumps({**head, "object": "chat.completion", "choices": [choice], "usage": usage}))
        deltas = [({"role": "assistant", "content": text[at : at + 3]}, None) for at in range(0, len(text), 3)]
        events = [
            {**head, "object": "chat.completion.chunk", "choices": [{"index": 0, "delta": delta, "finish_reason": end}]}
            for delta, end in [*deltas, ({}, finish)]
        ]
        events[-1]["usage"] = usage
        lines = [*map(json.dumps, events), "[DONE]"]
        return self._send("".join(f"data: {line}\n\n" for line in lines), kind="text/event-stream")

    def _send(self, body, status=200, kind="application/json"):
        data = body.encode()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *args):
        pass
