"""`uptier web`: the HTTP API and the dashboard. Both do their work through a `Client`."""
