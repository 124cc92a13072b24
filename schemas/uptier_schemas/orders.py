"""Runs that Uptier submits by itself, to label samples, to evaluate and to promote facts."""

from uptier_schemas.base import Usd
from uptier_schemas.decisions import Purpose
from uptier_schemas.messages import Message
from uptier_schemas.runs import Job, Label
from uptier_schemas.snapshot import Snapshot

ERRANDS: tuple[Purpose, ...] = ("label", "judge", "promote")
"""The purposes of runs that ask one tier for one reply, and run none of its tools."""


class Order(Job):
    """A job that is paid for in instalments, out of a budget that it shares with others."""

    key: Label
    purpose: Purpose
    instalment_usd: Usd
    ceiling_usd: Usd
    """Its run's budget is never raised above this."""
    snapshot: Snapshot | None = None
    """An errand's agent and tier, in place of a team."""
    prefix: tuple[Message, ...] = ()
    """What an errand asks for a reply to, in place of the task."""
