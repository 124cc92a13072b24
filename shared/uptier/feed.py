"""Read runs' events without blocking. `Run.events` and the web server's streams both wait on top of this."""

from collections.abc import Iterable

from uptier.errors import RefusedError
from uptier.link import Link
from uptier.store import events
from uptier.store.events import Bookmark, News, Pulse
from uptier_schemas.events import MAX_EVENT_ID


def bookmark_after(event_id: int | str | None) -> Bookmark:
    digits = str(event_id or 0)
    if not (digits.isascii() and digits.isdigit() and len(digits) < 20 and int(digits) <= MAX_EVENT_ID):
        raise RefusedError("That is not the id of an event.")
    return Bookmark(int(digits), {})


class Feed:
    def __init__(self, link: Link, tenant: str) -> None:
        self._link, self._tenant = link, tenant

    def read(self, run_id: str, bookmark: Bookmark) -> News:
        return self._link.database.run(events.read, self._tenant, run_id, bookmark)

    def pulses(self, run_ids: Iterable[str]) -> dict[str, Pulse]:
        """Of those that exist, in any tenant."""
        return self._link.database.run(events.pulses, list(run_ids))
