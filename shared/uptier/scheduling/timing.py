"""When a schedule fires. Moments are compared in UTC, since a wall clock repeats itself."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from tzlocal import get_localzone_name

from uptier.errors import RefusedError

MAX_YEARS = 50  # as far as cronsim looks

_MAX_CHARS = 200
_FARTHEST = timedelta(days=365.25 * MAX_YEARS)
_UNIT_SECONDS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1}
_AMOUNT = r"(\d{1,10}(?:\.\d{1,10})?) ?([wdhms]) ?"
_DATE_AND_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d")


@dataclass(frozen=True, slots=True)
class Timing:
    """One of `at`, `delay` and `cron`."""

    time_zone: str
    at: datetime | None = None
    delay: timedelta | None = None
    cron: str | None = None

    def first(self, now: datetime) -> datetime:
        if self.cron:
            return next_firing(self.cron, self.time_zone, now)
        now = now.astimezone(UTC)
        wait = self.at - now if self.at else self.delay or timedelta()
        if wait <= timedelta():
            local = now.astimezone(ZoneInfo(self.time_zone))
            raise RefusedError(f"That time has passed: it is {local:%Y-%m-%d %H:%M:%S} in {self.time_zone}.")
        if wait > _FARTHEST:
            raise RefusedError(f"That is more than {MAX_YEARS} years away.")
        return now + wait


def parse_timing(
    at: datetime | str | None, delay: timedelta | str | None, cron: str | None, time_zone: str | None
) -> Timing:
    given = [each for each in (at, delay, cron) if each is not None]
    if len(given) != 1:
        raise RefusedError("Give one of a time (--at), a delay (--in) and a cron expression (--cron).")
    if len(str(given[0])) > _MAX_CHARS:
        raise RefusedError(f"A time, a delay or a cron expression has at most {_MAX_CHARS} characters.")
    moment = _parse_moment(at) if isinstance(at, str) else at
    is_by_wall_clock = cron is not None or (moment is not None and moment.tzinfo is None)
    time_zone = time_zone or own_time_zone() or (None if is_by_wall_clock else "UTC")
    if time_zone is None:
        raise RefusedError("This machine's time zone has no name. Give one, as in --time-zone Asia/Seoul.")
    if cron is not None:
        next_firing(cron, time_zone, datetime.now(UTC))  # refuses a bad one before any server is started
        return Timing(time_zone, cron=" ".join(cron.split()))
    if moment:
        return Timing(time_zone, at=_placed(moment, time_zone) if is_by_wall_clock else moment)
    return Timing(time_zone, delay=delay if isinstance(delay, timedelta) else _parse_delay(str(delay)))


def own_time_zone() -> str | None:
    """None unless the name agrees with the clock: `TZ=KST-9` has no name, and hides the system's."""
    try:
        zone = ZoneInfo(get_localzone_name() or "UTC")
    except (KeyError, ValueError, OSError):
        return None
    now = datetime.now(zone)
    return zone.key if now.utcoffset() == now.astimezone().utcoffset() else None


def next_firing(cron: str, time_zone: str, after: datetime) -> datetime:
    form = 'It has five fields, minute, hour, day, month and weekday, as in "0 9 * * MON-FRI".'
    if len(cron.split()) != 5:
        raise RefusedError(f"{cron!r} is not a cron expression. {form}")
    try:
        # While an hour is repeated, cronsim also gives fixed times from its first pass.
        for each in CronSim(cron, after.astimezone(ZoneInfo(time_zone))):
            if (moment := each.astimezone(UTC)) > after:
                return moment
    except CronSimError as error:
        raise RefusedError(f"{cron!r} names no time that exists ({str(error).lower()}). {form}") from None
    raise RefusedError(f"{cron!r} never fires.")


def _parse_moment(text: str) -> datetime:
    """Only with the year first, since 03/04 is March to some and April to others."""
    form = 'Write it year first, with the time of day: "2030-03-04 09:00", or "2030-03-04T09:00+09:00".'
    if not _DATE_AND_TIME.match(text.strip()):
        raise RefusedError(f"{text!r} does not plainly name one date and time. {form}")
    try:
        return datetime.fromisoformat(text.strip())
    except ValueError:
        raise RefusedError(f"{text!r} is not a date and time. {form}") from None


def _placed(wall: datetime, time_zone: str) -> datetime:
    early, late = (wall.replace(tzinfo=ZoneInfo(time_zone), fold=fold) for fold in (0, 1))
    if early.utcoffset() == late.utcoffset():
        return early
    if early.timestamp() > late.timestamp():
        raise RefusedError(f"There is no {wall} in {time_zone}: the clocks go forward over it.")
    raise RefusedError(f'{wall} comes twice in {time_zone}. Say which: "{early}" or "{late}".')


def _parse_delay(text: str) -> timedelta:
    if not re.fullmatch(f"(?:{_AMOUNT})+", text.strip()):
        raise RefusedError(f"{text!r} is not a delay. Write it as 45s, 10m, 1h30m, 2d or 1w.")
    seconds = sum(float(amount) * _UNIT_SECONDS[unit] for amount, unit in re.findall(_AMOUNT, text))
    return timedelta(seconds=min(seconds, 2 * _FARTHEST.total_seconds()))
