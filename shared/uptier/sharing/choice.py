"""Which of a tier's deployments takes a call."""

from uptier_schemas.base import digest
from uptier_schemas.decisions import Claim, Trouble
from uptier_schemas.snapshot import Tier

_WELL = Trouble()


def choose(tier: Tier, claim: Claim) -> Tier:
    """The least troubled. Among equals a thread stays where it is, and a new one goes by the balance."""
    deployed = tier.deployed
    if len(deployed) == 1:
        return deployed[0]
    affinity = claim.affinity
    warm = affinity.gate if affinity and (claim.idle_seconds or 0) < affinity.ttl_seconds else None
    # The threads of a review's run share the cache of its document, so they must all choose alike.
    is_review = claim.purpose == "review"
    key = claim.id.run_id if is_review else claim.id.thread_id

    def rank(deployment: Tier) -> tuple[object, ...]:
        gate = deployment.gate
        trouble = claim.troubles.get(gate, _WELL)
        return (
            trouble.refuses,
            trouble.down_seconds,
            trouble.paused_seconds,
            gate != claim.waited_at,
            gate != warm,
            trouble.has_line and not is_review,
            digest(key, gate) if tier.spreads else "",
        )

    return min(deployed, key=rank)
