"""The secret for webhooks, through the HTTP API."""

from uptier.remote.server import Server
from uptier.webhooks.controls import Webhooks
from uptier_schemas.webhooks import WebhookSecret


class RemoteWebhooks(Webhooks):
    def __init__(self, server: Server) -> None:
        self._server = server

    def secret(self) -> str:
        return self._server.get(WebhookSecret, "webhooks/secret").secret

    def rotate(self) -> str:
        return self._server.send(WebhookSecret, "POST", "webhooks/secret/rotate").secret
