"""Put the routes together."""

from importlib.metadata import version

from fastapi import FastAPI

from uptier.client import Client
from uptier_workers.web import api, errors, monitoring
from uptier_workers.web.gate import Gate
from uptier_workers.web.pages import site
from uptier_workers.web.watching import Watcher


def create_app(client: Client) -> FastAPI:
    app = FastAPI(
        title="Uptier",
        summary="Durable background agents.",
        version=version("uptier"),
        docs_url=None,  # these two pages come from a CDN
        redoc_url=None,
        redirect_slashes=False,
        form_limits={"max_fields": 20, "max_files": 2},  # fields are kept in memory
        telemetry={"tracing": False, "metrics": False, "logs": False},  # it would export paths and queries
        exception_handlers=dict.fromkeys(errors.KINDS, errors.respond),
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.client = client
    app.state.watcher = Watcher(client)
    app.add_middleware(Gate, client=client)
    app.include_router(api.router)
    site.install(app, client.config.web.url)
    monitoring.install(app, client)
    return app
