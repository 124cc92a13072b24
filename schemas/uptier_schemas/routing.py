"""The router at work: its predictions, the decisions that they lead to, and reports on both."""

from datetime import date, datetime
from typing import Literal

from uptier_schemas.base import Contract, Money
from uptier_schemas.bundles import Agreement, Tradeoff
from uptier_schemas.config import RouterMode

STARTER = "starter"
"""Stands for the bundle that comes with Uptier, wherever a bundle is named."""


class Prediction(Contract):
    probability: float
    """That the cheap tier is not up to this call, or that its answer is not good enough."""
    threshold: float
    rise_probability: float
    """That the thread will go up later in this turn, if it does not now."""


class Verdict(Contract):
    """The tier that one bundle's advice leads to, together with the evidence, the lock and the minimums."""

    tier: str
    reason: str
    bundle: str | None = None
    probability: float | None = None
    threshold: float | None = None
    failed_open: str | None = None
    """Why the bundle gave no probability."""


class Decision(Verdict):
    """What one `route` step chose."""

    about: Literal["call", "answer"]
    previous_tier: str | None = None
    """That of the thread's last call."""
    switch_usd: Money | None = None
    """What losing the warm cache would add to this call, were it made on the top tier."""
    shadow: Verdict | None = None
    """What the shadow bundle would have chosen."""


class PlacedDecision(Decision):
    agent: str
    thread: str
    seq: int


class ActiveBundle(Contract):
    id: str
    preset: str
    embedder: str | None
    budget_points: float
    thresholds: dict[str, float]


class RouterStatus(Contract):
    mode: RouterMode
    live: ActiveBundle
    shadow: ActiveBundle | None
    activated_at: datetime | None
    decisions: int
    """This and the counts below are over the latest runs."""
    elevations: int
    failed_open: int
    shadowed: int
    shadow_higher: int
    shadow_lower: int


class Period(Contract):
    """A bundle against the labels of one day, week or month."""

    start: date | None
    """None for samples without a time."""
    agreement: dict[str, Agreement]
    tradeoff: Tradeoff


class AgreementReport(Contract):
    bundle: str
    left_out: int
    """Samples of sessions that the bundle was trained or calibrated on."""
    periods: list[Period]
    overall: Period


class PolicyBill(Contract):
    policy: str
    cost_usd: Money
    saving_pct: float
    """Against the top tier throughout."""
    top_calls_pct: float
    switches: int
    lost_points: float | None
    """Among labelled runs, those in which the cheap tier made a call that it fails."""


class Replay(Contract):
    bundle: str
    runs: int
    calls: int
    bills: list[PolicyBill]
