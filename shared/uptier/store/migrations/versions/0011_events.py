"""The order of a run's events, and webhooks."""

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    pass
