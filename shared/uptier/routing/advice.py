"""What a prediction asks for. Like evidence it is only a demand, so it can never lower a tier."""

from uptier.routing.evidence import Demand
from uptier.routing.pricing import Outlook
from uptier_schemas.bundles import Manifest
from uptier_schemas.routing import Prediction
from uptier_schemas.snapshot import Tier

LIKELY_HARD = "predicted too hard"
DOUBTFUL_ANSWER = "doubtful answer"
CHEAPER_NOW = "cheaper than switching later"
ROUTER_DOWN = "router unavailable"


def prediction_of(manifest: Manifest, head: str, score: float | None) -> Prediction | None:
    if score is None:
        return None
    return Prediction(
        probability=score,
        threshold=manifest.heads[head].threshold,
        rise_probability=min(1, score * manifest.elevations_per_failure),
    )


def before_call(
    prediction: Prediction, outlook: Outlook, tiers: tuple[Tier, ...], current: int, highest: int
) -> Demand | None:
    """The thresholds were calibrated against the top tier, so that is where a hard call goes.

    A price can bring a rise forward. It never holds one back, as that would break the quality budget.
    """
    if prediction.probability >= prediction.threshold:
        return Demand(len(tiers) - 1, LIKELY_HARD)
    if outlook.is_cheaper_to_rise_now(tiers[current], tiers[highest], prediction.rise_probability):
        return Demand(highest, CHEAPER_NOW)
    return None


def on_answer(prediction: Prediction, tiers: tuple[Tier, ...]) -> Demand | None:
    return Demand(len(tiers) - 1, DOUBTFUL_ANSWER) if prediction.probability >= prediction.threshold else None
