"""What `--ray` can be told. Importing this loads no Ray."""

from typing import Annotated

from pydantic import Field, field_validator

from cqgen.settings import Flag, Free, Settings, StageSettings


class RaySettings(Settings):
    address: str = ""
    """`HOST:PORT`, `auto`, or `local` for a cluster that ends with the command.
    By default `RAY_ADDRESS`, else `local`."""
    workers: int | None = Field(None, ge=1)
    """By default as many as the cluster's GPUs hold. Without GPUs, one for 8 cores, and at least two.
    More than fit now are refused: cqgen does not wait for an autoscaler."""

    @field_validator("address")
    @classmethod
    def _is_no_client(cls, address: str) -> str:
        if "://" in address:
            raise ValueError("Ray Data does not run through a URL; run on a node, with HOST:PORT or auto")
        return address


class ScalableSettings(StageSettings):
    """A stage that can run on Ray."""

    ray: Annotated[RaySettings | None, Flag(metavar="[ADDRESS]"), Free()] = None
    """Run the models on Ray: at `HOST:PORT` or `auto`, else locally."""
