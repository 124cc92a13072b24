"""Real Postgres, Redis and Celery workers. Only the model providers are simulated."""

import os
from contextlib import ExitStack, closing

import pytest
from hypothesis import HealthCheck, settings

from tests.deployment import PROCFILE, Deployment
from tests.harness import World
from tests.simulator import Simulator
from uptier_workers.stack import Servers

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

# No test may reach a hosted service, or the stack of whoever runs the tests.
for name in list(os.environ):
    if name.startswith(("ANTHROPIC_", "AWS_", "OPENAI_", "UPTIER_")) and name != "UPTIER_CACHE":
        del os.environ[name]
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of hundreds of processes compiles Uptier anew
os.environ |= {
    "ANTHROPIC_BASE_URL": "http://127.0.0.1:1",
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_EC2_METADATA_DISABLED": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "GOOD_KEY": "sk-test-not-a-real-key",
    "WRONG_KEY": "wrong",
}


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    os.environ["UPTIER_HOME"] = str(tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    servers = Servers(tmp_path_factory.mktemp("servers"))
    servers.start()
    yield servers
    servers.stop()


@pytest.fixture(scope="session")
def shared_deployment(servers, tmp_path_factory):
    with Deployment(servers, tmp_path_factory.mktemp("shared")) as deployment:
        deployment.settings["memory"] |= {"promote_seconds": 0.1, "expire_seconds": 1}
        deployment.settings["memory"]["knowledge_writers"] = ["librarian"]
        deployment.start(*PROCFILE)  # the memory worker loads its tiny embedder once a test stores a fact
        yield deployment


@pytest.fixture
def simulator():
    with Simulator(lambda request: "Done.") as simulator:
        yield simulator
    assert simulator.rejections == [], "the real API would have refused these requests"


@pytest.fixture
def world(shared_deployment, simulator, tmp_path):
    """A tenant of its own on workers that many tests share."""
    with World(shared_deployment, simulator, tmp_path) as world:
        yield world


@pytest.fixture
def own_world(servers, simulator, tmp_path):
    """A database of its own with no workers yet, for a test that starts them and does them harm."""
    with (
        Deployment(servers, tmp_path / "deployment") as deployment,
        World(deployment, simulator, tmp_path) as world,
    ):
        yield world


@pytest.fixture
def serve(world):
    """`serve(script, **settings)` starts the web server. Its arguments are those of `world.client`."""
    from tests.serving import Web

    with ExitStack() as stack:
        yield lambda *script, **settings: stack.enter_context(closing(Web(world, *script, **settings)))
