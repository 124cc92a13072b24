"""The `now` tool."""

from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo, available_timezones

from uptier.errors import ToolError
from uptier.tools.definition import tool

# `strftime` would follow the process's locale.
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


@tool(read_only=True)
def now(timezone: str = "UTC") -> str:
    """The current date, time and weekday in a time zone such as Asia/Seoul."""
    moment = datetime.now(_zone(timezone))
    return f"{moment.isoformat(timespec='seconds')} {_WEEKDAYS[moment.weekday()]}"


def _zone(name: str) -> tzinfo:
    wanted = name.strip().replace(" ", "_").casefold()
    if wanted == "utc":
        return UTC  # Needs no zone database.
    zones = {zone.casefold(): zone for zone in sorted(available_timezones())}
    if wanted in zones:
        return ZoneInfo(zones[wanted])
    # Only the same city is suggested: a zone that is merely spelt alike has another time.
    # So does Etc/GMT+9, which is nine hours behind.
    by_city = {folded.rpartition("/")[2]: zone for folded, zone in zones.items() if "gmt" not in folded}
    example = by_city.get(wanted.rpartition("/")[2], "Asia/Seoul or America/New_York")
    raise ToolError(f"Unknown time zone {name!r}. Use an IANA name such as {example}.")
