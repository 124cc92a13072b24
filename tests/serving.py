"""The web server for one test's world, on a real socket, in a thread of the test's own process."""

import socket
import threading
from contextlib import ExitStack

import httpx2

from tests.deployment import eventually
from uptier import Client
from uptier_workers.web.server import server_for


class Web:
    """`local` is the client that the server works through. Keys are of the world's tenant unless told."""

    def __init__(self, world, script=None, **settings):
        self.world, self.local = world, world.client(script, **settings)
        self._server, self._stack = server_for(self.local), ExitStack()
        listening = self._stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=1024))
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{listening.getsockname()[1]}"
        self._thread = threading.Thread(target=self._server.run, args=([listening],), daemon=True)
        self._thread.start()
        eventually(lambda: self._server.started)

    def key(self, tenant=None, **options):
        return self.local.for_tenant(tenant or self.world.tenant).keys.create(**options).key

    def http(self, key=None, **options):
        headers = {"Authorization": f"Bearer {key or self.key(**options)}"}
        client = httpx2.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False)
        return self._stack.enter_context(client)

    def client(self, **options):
        return self._stack.enter_context(Client(url=self.url, api_key=self.key(**options)))

    def break_connections(self):
        for each in list(self._server.server_state.connections):
            each.loop.call_soon_threadsafe(each.transport.abort)

    def close(self):
        self._server.should_exit = True
        self._thread.join()
        self._stack.close()
