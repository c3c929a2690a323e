"""A real Chromium, driven by its DevTools protocol through a pipe."""

import json
import os
import shutil
import subprocess
import threading
from contextlib import contextmanager

import pytest

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync "
    "--disable-component-update --remote-debugging-pipe --window-size=1200,900"
)
PATIENCE = 120
"""Seconds after which a browser that has not answered is killed."""


class Tab:
    def __init__(self, process):
        self._process, self._unread, self._events, self._session = process, b"", [], {}
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", **target, flatten=True)
        self.send("Page.enable")

    def send(self, method, **params):
        """Send one command of the protocol, and return its result."""
        command = {"id": 1, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(command).encode() + b"\0")
        while "id" not in (message := self._receive()):
            self._events.append(message["method"])
        assert "error" not in message, message
        return message["result"]

    def open(self, address):
        """Load a page afresh, even where only its fragment differs from the last one's."""
        for url in ("about:blank", address):
            self._events.clear()
            self.send("Page.navigate", url=url)
            while "Page.loadEventFired" not in self._events:
                self._events.append(self._receive()["method"])

    def run(self, body):
        """Run `body` in the page as an async function, and return what that returns."""
        expression = f"(async () => {{{body}}})()"
        done = self.send("Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True)
        assert "exceptionDetails" not in done, done
        return done["result"].get("value")

    def _receive(self):
        watchdog = threading.Timer(PATIENCE, self._process.kill)
        watchdog.start()
        try:
            while b"\0" not in self._unread:
                chunk = self._process.stdout.read(1 << 16)
                assert chunk, "Chromium ended"
                self._unread += chunk
        finally:
            watchdog.cancel()
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)


@contextmanager
def chromium(profile):
    """Start Chromium and yield a tab. The test is skipped where there is no Chromium."""
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        pytest.skip("chromium is not on PATH")
    flags = [*FLAGS.split(), f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]
    # Chromium reads commands from descriptor 3, and answers on 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", program, *flags]
    # Leaving this block closes the pipe, at which Chromium ends.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        yield Tab(process)
