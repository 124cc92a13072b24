"""Reviews, through the HTTP API."""

from uptier.remote.server import Server
from uptier.review.controls import Reviews


class RemoteReviews(Reviews):
    def __init__(self, server: Server) -> None:
        self._server = server
