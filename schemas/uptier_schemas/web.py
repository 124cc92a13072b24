"""The settings of `uptier web`."""

from pydantic import Field

from uptier_schemas.base import Contract


class WebConfig(Contract):
    """The HTTP API and the dashboard."""

    host: str = Field(
        "127.0.0.1", min_length=1, description="The address to listen on. The local stack keeps to loopback."
    )
    port: int = Field(
        8750, ge=0, le=65_535, description="The port. The local stack takes another if this one is in use."
    )
    url: str | None = Field(
        None, pattern=r"^https?://[^\s/]+$", description="Where users reach it, if that is through a proxy."
    )
    max_body_mb: float = Field(50, gt=0, description="The largest request, other than an upload.")
    max_upload_mb: float = Field(200, gt=0, le=200, description="The largest upload.")
    requests_per_minute: int = Field(60_000, ge=1, description="For each key, in each web process.")
    max_streams: int = Field(1000, ge=1, description="Open event streams of each key, in each web process.")

    def address(self, port: int | None = None) -> str:
        """Where a browser finds it, with configured servers."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return self.url or f"http://{f'[{host}]' if ':' in host else host}:{port or self.port}"
