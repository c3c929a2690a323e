"""Keeping a local Ray cluster off the network. Ray has no public switch, so its minor version is pinned."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def on_loopback() -> Iterator[None]:
    """Within this, `ray.init` starts a cluster that listens on loopback and calls no other host."""
    from unittest.mock import patch

    with (
        # Its single-machine mode, which a variable turns on at import and in the processes that it starts.
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"),
        # With statistics and the dashboard off, this process does nothing but probe cloud metadata hosts.
        patch("ray._private.node.Node.start_api_server"),
    ):
        yield
