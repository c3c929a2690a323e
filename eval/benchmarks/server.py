"""An OpenAI-compatible server on loopback that holds no model, and waits before each reply."""

import asyncio
import json
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from cqgen.store.hashing import rng_for

_SIGMA = 0.7
"""Of the log-normal latency: one reply in a hundred takes four times the mean."""
Answer = Callable[[dict[str, Any]], str]


@dataclass
class Server:
    mean_latency: float
    reply: Answer
    model: str = ""
    latencies: list[float] = field(default_factory=list)
    in_flight: int = 0
    most_in_flight: int = 0

    async def answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                body = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
                draw = rng_for("latency", len(self.latencies)).gauss(-(_SIGMA**2) / 2, _SIGMA)
                self.latencies.append(latency := self.mean_latency * math.exp(draw))
                self.in_flight += 1
                self.most_in_flight = max(self.most_in_flight, self.in_flight)
                due = asyncio.get_running_loop().time() + latency
                response = _response(self.reply(json.loads(body)))
                await asyncio.sleep(due - asyncio.get_running_loop().time())
                self.in_flight -= 1
                writer.write(response)
        writer.close()


def _response(text: str) -> bytes:
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    body = json.dumps(
        {"choices": [choice], "usage": {"prompt_tokens": 1500, "completion_tokens": 1}}
    ).encode()
    return (
        b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n" % len(body) + body
    )


@contextmanager
def serving(mean_latency: float, reply: Answer = lambda body: "A") -> Iterator[Server]:
    server, loop = Server(mean_latency, reply), asyncio.new_event_loop()
    listener = loop.run_until_complete(asyncio.start_server(server.answer, "127.0.0.1", 0, backlog=256))
    server.model = f"openai:waits@http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/v1"
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield server
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        listener.close()
        loop.close()
