"""A tool with a minimum tier. It stands apart because it needs a ladder that has that tier."""

from tests import sample_tools
from uptier import ToolContext, tool


@tool(min_tier="ADVANCED")
def trade(context: ToolContext, journal: str) -> str:
    """Needs judgement."""
    return sample_tools.send(context, journal, "trade")
