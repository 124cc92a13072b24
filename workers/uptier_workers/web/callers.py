"""Who is asking, and what their key lets them reach. Every route gets at data through a `Caller`."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated

from fastapi import Depends, Request

from uptier.client import Client
from uptier.errors import ForbiddenError, UnauthorisedError
from uptier.review.controls import Review
from uptier.run import Run
from uptier_schemas.keys import Actor, Key

MAX_USER_PRIORITY = 10  # that of `uptier run`


@dataclass(frozen=True, slots=True)
class Caller:
    key: Key
    client: Client
    """For the key's tenant. It sees all of the tenant's users, so a name must pass through `user`."""

    def user(self, named: str | None = None) -> str | None:
        """The user that a request is about. Only a service key may name another, or none."""
        if self.key.user is None:
            return named
        if named not in (None, self.key.user):
            raise ForbiddenError("Only a service key may name another user.")
        return self.key.user

    def actor(self, by: str | None = None) -> Actor:
        return Actor(name=self.user(by) or self.key.name, key_id=self.key.id)

    def run(self, run_id: str) -> Run:
        run = self.client.run(run_id)
        if self.key.user is not None:
            run.check_owner(self.key.user)
        return run

    def review(self, review_id: str) -> Review:
        return self.client.reviews.get(review_id, user=self.key.user)

    def check_terms(self, budget_usd: Decimal | None, default_usd: Decimal, priority: int = 0) -> None:
        """A user may ask for less than the config gives, but not for more."""
        if self.key.user is not None and budget_usd is not None and budget_usd > default_usd:
            raise ForbiddenError(f"Only a service key may give a budget above ${default_usd}.")
        if self.key.user is not None and priority > MAX_USER_PRIORITY:
            raise ForbiddenError(f"Only a service key may give a priority above {MAX_USER_PRIORITY}.")


async def _anybody(request: Request) -> Caller:
    caller: Caller | None = request.state.caller
    if caller is None:
        raise UnauthorisedError("Sign in first.")
    return caller


async def _member(request: Request) -> Caller:
    if (caller := await _anybody(request)).key.role == "monitor":
        raise ForbiddenError("A monitor's key reads only the health and the metrics.")
    return caller


async def _service(request: Request) -> Caller:
    if (caller := await _member(request)).key.role != "service":
        raise ForbiddenError("That takes a service key.")
    return caller


Anybody = Annotated[Caller, Depends(_anybody)]
Member = Annotated[Caller, Depends(_member)]
"""A service or a user."""
Service = Annotated[Caller, Depends(_service)]
