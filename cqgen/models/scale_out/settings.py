"""What `--ray` can be told. Importing this loads no Ray."""

from pydantic import Field, field_validator

from cqgen.settings import Settings, StageSettings


class RaySettings(Settings):
    address: str = ""
    """HOST:PORT, `auto` or `local`. By default RAY_ADDRESS, and else a cluster of its own on loopback."""
    workers: int | None = Field(None, ge=1)
    """By default as many as the cluster's GPUs hold. Without GPUs, one for 8 cores, and at least two."""

    @field_validator("address")
    @classmethod
    def _is_no_client(cls, address: str) -> str:
        if "://" in address:
            raise ValueError("Ray Data does not run through a URL; run on a node, with HOST:PORT or auto")
        return address


class ScalableSettings(StageSettings):
    """A stage that can run on Ray. It must list `ray` as free: a run may resume with or without it."""

    ray: RaySettings | None = None
