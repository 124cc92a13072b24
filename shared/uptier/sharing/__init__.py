"""How workers share model servers: limits, pauses and the choice of a deployment. It is all pure."""
