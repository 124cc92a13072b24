"""A lease, as the worker that holds it sees it."""

import pytest

from uptier.errors import LeaseLostError
from uptier.loop.leases import Leases
from uptier.store.claims import Attempt
from uptier.store.database import Database
from uptier.store.steps import StepStore
from uptier_schemas.decisions import StepId


def test_a_worker_that_may_have_been_frozen_asks_whether_it_still_has_its_lease(own_world):
    run, url = own_world.client().submit("Do it."), own_world.deployment.database_url
    [step] = own_world.sql("SELECT run_id, thread_id, seq, hop FROM steps")

    with Leases(url, lease_seconds=3600).hold(StepId(*step)) as lease:
        StepStore(Database(url), 3600).claim(Attempt(lease.step, lease.token, 0))
        lease.sure_until -= 3600
        lease.check()

        run.cancel()
        lease.sure_until -= 3600
        with pytest.raises(LeaseLostError):
            lease.check()
