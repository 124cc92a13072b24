"""The local stack's web process. It takes its port first, so that its address is known while it loads."""

import gc

from uptier import folders
from uptier.config import load_config
from uptier.home import home
from uptier_workers.stack import web


def main() -> None:
    gc.disable()  # until all is imported
    config = load_config()
    addresses = config.addresses
    assert addresses
    # As for the stack's other clients, so that a session is bound to the config file that it began with.
    config = config.model_copy(update={"database_url": None, "broker_url": None})
    with folders.locked(home() / "run" / "web.lock"):  # an outdated one may still have the port
        listening = web.listen(config.web.port)

        from uptier.client import Client
        from uptier_workers.web.server import run_web

        run_web(Client(config, start_stack=lambda *_: addresses), listening)


if __name__ == "__main__":
    main()
