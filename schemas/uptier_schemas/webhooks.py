"""Completion webhooks."""

from pydantic import Field

from uptier_schemas.base import Contract


class WebhookConfig(Contract):
    """Where the end of a run may be announced."""

    allowed_hosts: list[str] = Field([], description="The only hosts that a webhook may go to.")
