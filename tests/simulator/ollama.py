"""The part of Ollama's own API from which a client can learn the context size in force."""

from collections.abc import Mapping

from aiohttp import web

from .models import Model
from .rejection import RejectedError
from .wire import json_response, parse_body


def answer_ollama(
    http: web.BaseRequest, raw: bytes, models: Mapping[str, Model], loaded: set[str]
) -> web.Response:
    """As in Ollama, a model is listed as running only after a request has loaded it."""
    served = {name: model for name, model in list(models.items()) if model.overflow == "ollama"}
    match (http.method, http.path) if served else None:
        case "GET", "/api/version":
            return json_response({"version": "0.15.0"})
        case "GET", "/api/ps":
            running = [
                {"name": name, "model": name, "context_length": model.context_tokens}
                for name, model in served.items()
                if name in loaded
            ]
            return json_response({"models": running})
        case "POST", "/api/generate":
            return _load(raw, served, loaded)
    return json_response({"error": "not found"}, 404)


def _load(raw: bytes, served: Mapping[str, Model], loaded: set[str]) -> web.Response:
    try:
        body = parse_body(raw)
    except RejectedError as error:
        return json_response({"error": str(error)}, 400)
    name = str(body.get("model"))
    if name not in served:
        return json_response({"error": f"model {name!r} not found"}, 404)
    if body.get("prompt"):
        return json_response({"error": "the simulator only loads models here; send no prompt"}, 400)
    loaded.add(name)
    return json_response({"model": name, "response": "", "done": True, "done_reason": "load"})
