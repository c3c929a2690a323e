"""vLLM's OpenAI-compatible server, with a base model and its adapter under two names."""

import ipaddress
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

from cqgen.errors import CqgenError, InputError
from cqgen.models.local import runtime
from cqgen.models.local.vllm import (
    STRUCTURED_OUTPUTS,
    check_adapter_for_vllm,
    max_lora_rank,
    quiet_variables,
    require_vllm,
)
from cqgen.models.spec import ModelSpec
from cqgen.models.training import remember_served


@dataclass(frozen=True)
class Server:
    url: str
    names: list[str]
    """The base's, then the adapter's."""
    process: subprocess.Popen[bytes]


def served_names(spec: ModelSpec) -> list[str]:
    """Return the names to serve the base and the adapter under. A name changes when local weights do."""
    revision = runtime.revision(spec)
    folder = Path(spec.target)
    base = f"{folder.resolve().name}-{revision[:8]}" if folder.is_dir() else spec.target
    return [base, *([f"adapter-{runtime.adapter_digest(spec.adapter)[:8]}"] if spec.adapter else [])]


def command(spec: ModelSpec, names: list[str], host: str, port: int, extra: Sequence[str]) -> list[str]:
    """Return the command line that starts vLLM's server, with the user's `extra` arguments last."""
    options = {
        "host": host,
        "port": port,
        "served-model-name": names[0],
        "dtype": runtime.dtype_name(spec),
        "generation-config": "vllm",
        "load-format": "safetensors",
        "default-chat-template-kwargs": json.dumps(spec.chat_template_kwargs),
        "structured-outputs-config": json.dumps(STRUCTURED_OUTPUTS),
    }
    flags = ["--enable-prefix-caching"]
    if spec.adapter:
        module = json.dumps({"name": names[1], "path": str(spec.adapter.resolve())})
        options |= {"max-lora-rank": max_lora_rank(spec.adapter), "lora-modules": module}
        flags.append("--enable-lora")
    pairs = [str(part) for name, value in options.items() for part in (f"--{name}", value)]
    return [sys.executable, "-m", "vllm.entrypoints.cli.main", "serve", spec.target, *pairs, *flags, *extra]


@contextmanager
def running(spec: ModelSpec, host: str, port: int, timeout: float, extra: Sequence[str]) -> Iterator[Server]:
    """Start the server, and yield it once it answers and its adapter works. Leaving stops it."""
    if not (spec.can("load_weights") and spec.can("write_text")):
        raise InputError(f"{spec.name} has no weights to serve. Give a hub name or a model folder.")
    _refuse_exposure(host, extra)
    require_vllm()
    names = served_names(spec)
    if spec.adapter:
        check_adapter_for_vllm(spec)
    address, port = _free_address(host, port)
    for name, adapter in zip(names, (None, spec.adapter), strict=False):
        remember_served(name, spec.model_copy(update={"adapter": adapter}))
    if address.is_unspecified:
        address = ipaddress.ip_address("::1" if address.version == 6 else "127.0.0.1")
    url = f"http://[{address}]:{port}/v1" if address.version == 6 else f"http://{address}:{port}/v1"
    environment = os.environ | quiet_variables()
    # A session of its own makes the server and its workers one group, which can be stopped together.
    process = subprocess.Popen(
        command(spec, names, host, port, extra), env=environment, stdout=2, start_new_session=True
    )
    try:
        _wait_until_ready(process, url, timeout)
        if spec.adapter and _first_tokens(url, names[0]) == _first_tokens(url, names[1]):
            raise runtime.inert_adapter(spec)
        yield Server(url, names, process)
    finally:
        _stop(process)


def _refuse_exposure(host: str, extra: Sequence[str]) -> None:
    """Refuse, before any port is opened, a server that other machines could use without a key."""
    # vLLM takes any unambiguous start of an option's name, with - or _.
    options = [word.partition("=")[0].replace("_", "-") for word in extra if word.startswith("--")]
    if any(option.startswith("--api-k") for option in options):
        raise InputError("a key on the command line is visible to other users. Set VLLM_API_KEY instead.")
    if any(len(option) > 2 and own.startswith(option) for option in options for own in ("--host", "--port")):
        raise InputError("give --host and --port to cqgen serve itself, before the --.")
    try:
        addresses = [ipaddress.ip_address(found[4][0]) for found in socket.getaddrinfo(host or "0.0.0.0", 0)]
    except (OSError, UnicodeError):
        raise InputError(f"{host!r} is no address. Choose another --host.") from None
    if not all(one.is_loopback for one in addresses) and not os.environ.get("VLLM_API_KEY", "").strip():
        raise InputError(
            f"anyone who can reach {host or 'this machine'} could use the server. "
            "Set VLLM_API_KEY to require a key, or leave out --host."
        )


def _free_address(host: str, port: int) -> tuple[ipaddress.IPv4Address | ipaddress.IPv6Address, int]:
    """Return the address and port to use, or raise if they are taken. Port 0 picks a free one."""
    try:
        with socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        ) as s:
            return ipaddress.ip_address(s.getsockname()[0]), s.getsockname()[1]
    except OSError as error:
        raise InputError(
            f"cannot listen on {host}:{port} ({error.strerror}). Choose another --port."
        ) from None


def _call(url: str, body: dict[str, Any] | None, timeout: float) -> Any:
    headers = {"Content-Type": "application/json"}
    if key := os.environ.get("VLLM_API_KEY"):
        headers["Authorization"] = f"Bearer {key}"
    request = Request(url, json.dumps(body).encode() if body else None, headers)
    with build_opener(ProxyHandler({})).open(request, timeout=timeout) as response:
        return json.load(response)


def _wait_until_ready(process: subprocess.Popen[bytes], url: str, timeout: float) -> None:
    deadline = time.monotonic() + timeout
    while process.poll() is None:
        with suppress(OSError):
            _call(f"{url}/models", None, 5)
            return
        if time.monotonic() > deadline:
            raise CqgenError(f"vLLM was not ready after {timeout:g} s. Raise --timeout for a large model.")
        time.sleep(0.5)
    raise CqgenError(
        f"vLLM ended with status {process.returncode} before it was ready; its log is above. If memory ran "
        "out, add `-- --max-model-len 4096` or `-- --tensor-parallel-size 2`."
    )


def _first_tokens(url: str, name: str) -> list[tuple[str, float]]:
    body = {"model": name, "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 1}
    try:
        reply = _call(f"{url}/chat/completions", body | {"logprobs": True, "top_logprobs": 10}, 300)
    except OSError as error:
        raise CqgenError(f"vLLM did not answer as {name}: {error}. Its log is above.") from None
    top = reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
    return sorted((token["token"], token["logprob"]) for token in top)


def _stop(process: subprocess.Popen[bytes]) -> None:
    try:
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGTERM)
            process.wait(20)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
