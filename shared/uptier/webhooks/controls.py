"""`Client.webhooks`: the secret that signs a tenant's webhooks."""

from uptier.link import Link
from uptier.store import webhooks
from uptier.webhooks.signing import new_secret

_OVERLAP_SECONDS = 86_400


class Webhooks:
    def __init__(self, link: Link, tenant: str) -> None:
        self._link, self._tenant = link, tenant

    def secret(self) -> str:
        return self._link.database.run(webhooks.secrets_of, self._tenant, new_secret())[0]

    def rotate(self) -> str:
        """Returns the new secret. The old one signs beside it for a day, while receivers change over."""
        self._link.database.run(webhooks.rotate, self._tenant, secret := new_secret(), _OVERLAP_SECONDS)
        return secret
