"""Joining a Ray cluster, or starting one that talks to nothing outside this machine."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec

from cqgen.errors import CqgenError, InputError
from cqgen.models.local.runtime import first_line
from cqgen.models.private.ray import on_loopback

_LOCAL = "local"


def require_ray() -> None:
    if not find_spec("ray"):
        raise InputError('Ray is not installed. In cqgen\'s folder: pip install ".[ray]"')


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Connect to Ray for the block. A connection that the caller's program made is used, and left open."""
    address = address or os.environ.get("RAY_ADDRESS") or _LOCAL
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray

    if ray.is_initialized():
        yield
        return
    with ExitStack() as stack:
        if address == _LOCAL:
            stack.enter_context(on_loopback())
        stack.callback(ray.shutdown)
        try:
            ray.init(address, include_dashboard=False, logging_level=logging.ERROR)
        except Exception as error:  # Ray raises errors of many types, its own among them.
            raise CqgenError(f"cannot use the Ray cluster at {address}: {first_line(error)}") from error
        yield
