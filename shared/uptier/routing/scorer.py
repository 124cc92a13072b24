"""The process that holds one bundle for a worker. XGBoost, and torch if it is needed, load only here."""

import sys
from contextlib import suppress
from multiprocessing.connection import Connection

import orjson

from uptier.errors import UptierError
from uptier.routing import manifests
from uptier.routing.bundle import Router
from uptier_schemas.samples import View


def main(channel: Connection) -> None:
    """Answers the bundle with its manifest or a refusal, and then each list of views with their scores."""
    try:
        with manifests.unpacked(channel.recv_bytes()) as folder:
            router = Router.load(folder)
    except UptierError as error:
        channel.send_bytes(orjson.dumps(str(error)))
        return
    channel.send_bytes(router.manifest.model_dump_json().encode())
    while True:
        views = [View.model_validate(each) for each in orjson.loads(channel.recv_bytes())]
        channel.send_bytes(orjson.dumps(router.score(views)))


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):  # the worker has gone, or has no more use for this bundle
        main(Connection(int(sys.argv[1])))
