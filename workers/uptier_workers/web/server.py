"""Run the web server in this process, until it is told to stop."""

import uvicorn

from uptier.client import Client
from uptier.store.migrations import migrate
from uptier_schemas.config import Addresses, Config
from uptier_workers.logs import configure_logs
from uptier_workers.web.app import create_app

_KEEP_ALIVE_SECONDS = 75  # longer than a proxy's, which would otherwise write to a closing connection
_DRAIN_SECONDS = 5


def server_for(client: Client) -> uvicorn.Server:
    settings, app = client.config.web, create_app(client)
    server = uvicorn.Server(
        uvicorn.Config(
            app,
            host=settings.host,
            port=settings.port,
            log_config=None,
            access_log=False,  # a URL may hold a search, a name or a sign-in link
            server_header=False,
            ws="none",
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
    )
    app.state.watcher.is_closing = lambda: server.should_exit  # or it would wait for streams to end
    return server


def run_web(config: Config, addresses: Addresses) -> None:
    configure_logs()
    migrate(addresses.database_url)
    with Client(config.model_copy(update=dict(addresses))) as client:
        client.check_config()
        server_for(client).run()
