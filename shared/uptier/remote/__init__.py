"""`Client(url=…, api_key=…)`: the same methods, through the HTTP API."""
