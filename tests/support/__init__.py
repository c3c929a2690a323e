"""What several test files share: a loopback server, and the command line in a process of its own."""

import json
import os
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cqgen.models import ModelSpec, open_model
from cqgen.models.remote.wire import prompt_in
from cqgen.settings import StageSettings
from cqgen.store.runs import open_run
from cqgen.store.storage import read_rows, write_rows

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_USAGE = {"prompt_tokens": 1000, "completion_tokens": 5}


def vllm_environment():
    """What vLLM's CPU build needs to start on a small machine, and to stay on loopback."""
    return {
        "VLLM_CPU_KVCACHE_SPACE": "2",
        "VLLM_CPU_OMP_THREADS_BIND": ",".join(map(str, sorted(os.sched_getaffinity(0))[:2])),
        "VLLM_HOST_IP": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
        "VLLM_NO_USAGE_STATS": "1",
    }


def cqgen(*arguments, status=0, **options):
    done = subprocess.run(
        [sys.executable, "-m", "cqgen", *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


@contextmanager
def model_in(folder, spec, seed=0):
    """The model of a run in `folder`. `spec` is a MODEL string or a mapping of its settings."""
    with (
        open_run(folder, "test", StageSettings(), {}) as run,
        open_model(ModelSpec.parse(spec), run, "model", seed) as model,
    ):
        yield model


def error_body(message, **fields):
    return {"error": {"message": message, **fields}}


def answer_batches(folder, answer):
    """Write the replies that a run's batch files lack, last first. `answer` is as for `serve`."""
    for requests in sorted((folder / "batch").glob("*.requests.jsonl")):
        replies = requests.with_name(requests.name.replace("requests", "replies"))
        if replies.exists():
            continue
        rows = []
        for row in read_rows(requests):
            if (reply := answer(row["body"])) is not None:
                status, body, *_ = _response(reply, row["body"])
                response = {"status_code": status, "body": body}
                rows.append({"custom_id": row["custom_id"], "response": response, "error": None})
        write_rows(replies, reversed(rows))


def _response(reply, request):
    reply = completion(reply) if isinstance(reply, str) else reply
    if isinstance(reply, dict) and reply.get("usage") is _USAGE:
        # Too low a count would mean that the prompt was cut.
        size = len(prompt_in(request).encode())
        reply = reply | {"usage": _USAGE | {"prompt_tokens": 1000 * (1 + size // 4000)}}
    return reply if isinstance(reply, tuple) else (200, reply)


def completion(text, finish="stop", top=None, **message):
    """A chat completion's body. `top` maps first tokens to their log-probabilities."""
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": text, **message},
        "finish_reason": finish,
    }
    if top is not None:
        tokens = [{"token": token, "logprob": logprob} for token, logprob in top.items()]
        choice["logprobs"] = {"content": [{**tokens[0], "top_logprobs": tokens}]}
    return {"choices": [choice], "usage": _USAGE}


def prompt_of(body):
    """The question. After a follow-up it is still the first turn; worked examples open with a system turn."""
    messages = body["messages"]
    return messages[0 if messages[0].get("role") == "user" else -1]["content"]


@dataclass
class Server:
    url: str = ""
    bodies: list = field(default_factory=list)
    headers: list = field(default_factory=list)

    def model(self, name="scripted"):
        return f"openai:{name}@{self.url}"


@contextmanager
def serve(answer):
    """An OpenAI-compatible server on loopback.

    `answer(body)` returns a reply's text, a whole body, `(status, body[, headers])`, or None to hang up.
    """
    seen = Server()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            seen.bodies.append(body)
            seen.headers.append({name.lower(): value for name, value in self.headers.items()})
            reply = answer(body) if self.path == "/v1/chat/completions" else (404, {"detail": "Not Found"})
            if reply is None:
                return
            status, content, *extra = _response(reply, body)
            data = content if isinstance(content, bytes) else json.dumps(content).encode()
            headers = {"Content-Type": "application/json", "Content-Length": len(data), **dict(*extra)}
            with suppress(ConnectionError):
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(data)

        def log_message(self, *arguments):
            pass

    class Listener(ThreadingHTTPServer):
        request_queue_size = 128

        def handle_error(self, request, address):
            # A client that is killed leaves half a request.
            if not isinstance(sys.exception(), ConnectionError | json.JSONDecodeError):
                super().handle_error(request, address)

    with Listener(("127.0.0.1", 0), Handler) as listener:
        seen.url = f"http://127.0.0.1:{listener.server_port}/v1"
        threading.Thread(target=listener.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield seen
        finally:
            listener.shutdown()
