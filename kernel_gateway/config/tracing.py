"""The `[tracing]` table: where OpenTelemetry spans are sent, if anywhere."""

from urllib.parse import urlsplit

from pydantic import Field, field_validator

from kernel_gateway.config.tables import Section

_TRACES_PATH = "/v1/traces"


class TracingSettings(Section):
    """The `[tracing]` table. Tracing is off without an `endpoint`, whatever the environment says."""

    endpoint: str | None = Field(default=None, repr=False)

    @field_validator("endpoint")
    @classmethod
    def _check_endpoint(cls, url: str | None) -> str | None:
        """Returns the address that spans are posted to. One with no path gets the usual one."""
        if url is None:
            return None
        if (parts := urlsplit(url)).scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("it must be the address of a collector of OTLP over HTTP, such as http://127.0.0.1:4318")
        return url if parts.path.strip("/") else parts._replace(path=_TRACES_PATH).geturl()
