"""A private RabbitMQ node on loopback, with its own folder, ports and port mapper."""

import os
import shutil
import signal
import socket
import subprocess
from contextlib import ExitStack

import kombu
import trustme

from tests.deployment import eventually

# On Debian's PATH there is only a wrapper, which runs the system's node.
SERVER = shutil.which("rabbitmq-server", path=f"/usr/lib/rabbitmq/bin:{os.environ['PATH']}")
ACKNOWLEDGEMENT_SECONDS = 3  # in place of 30 minutes


def free_ports(count):
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in listeners]


class RabbitMQ:
    def __init__(self, folder):
        assert SERVER, "These tests need RabbitMQ: apt-get install rabbitmq-server"
        self.folder = folder
        port, tls_port, self._mapper_port, peer_port = free_ports(4)
        self.url = f"amqp://uptier:s3%2Fcret@127.0.0.1:{port}//"
        self.tls_url = f"amqps://uptier:s3%2Fcret@localhost:{tls_port}//"
        self.authority = folder / "authority.pem"
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.authority)
        authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(folder / "node.pem")
        (folder / "plugins").write_text("[].")
        (folder / "node.config").write_text(f"""[{{rabbit, [
            {{tcp_listeners, [{{"127.0.0.1", {port}}}]}}, {{ssl_listeners, [{{"127.0.0.1", {tls_port}}}]}},
            {{ssl_options, [{{certfile, "{folder}/node.pem"}}]}},
            {{default_user, <<"uptier">>}}, {{default_pass, <<"s3/cret">>}},
            {{consumer_timeout, {1000 * ACKNOWLEDGEMENT_SECONDS}}}, {{channel_tick_interval, 200}}
        ]}}].""")
        self._environment = {
            "PATH": os.environ["PATH"],
            "LANG": "C.UTF-8",
            "HOME": str(folder),
            "ERL_EPMD_PORT": str(self._mapper_port),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "RABBITMQ_NODENAME": "test@localhost",
            "RABBITMQ_DIST_PORT": str(peer_port),
            "RABBITMQ_CONF_ENV_FILE": str(folder / "absent"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(folder / "absent.config"),
            "RABBITMQ_CONFIG_FILE": str(folder / "node.config"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(folder / "data"),
            "RABBITMQ_LOG_BASE": str(folder),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-kernel inet_dist_use_interface {127,0,0,1}",
        }

    def __enter__(self):
        self._mapper = self._spawn("epmd")  # or Erlang starts one that never exits
        self._node = self._spawn(SERVER)
        return self

    def __exit__(self, *_):
        for process in (self._node, self._mapper):
            _kill(process)

    def wait(self):
        eventually(self._is_up, 90)

    def crash_and_restart(self):
        _kill(self._node)
        self._node = self._spawn(SERVER)
        self.wait()

    def log(self):
        return "".join(file.read_text() for file in self.folder.glob("*.log"))

    def _spawn(self, program):
        with (self.folder / "output.log").open("ab") as log:
            return subprocess.Popen(
                [program],
                cwd=self.folder,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _is_up(self):
        assert self._node.poll() is None, self.log()
        try:
            with kombu.Connection(self.url, transport_options={"max_retries": 0}) as connection:
                return bool(connection.default_channel)
        except kombu.exceptions.OperationalError:
            return False


def _kill(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
