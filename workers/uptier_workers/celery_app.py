"""The Celery app, and what a process does before it makes one."""

import math
import os
import warnings

from celery import Celery, signals
from celery.exceptions import CPendingDeprecationWarning, SecurityWarning
from kombu.transport import TRANSPORT_ALIASES

from uptier.broker import Broker
from uptier.broker.address import parse_address
from uptier_schemas.config import Addresses, Config
from uptier_workers.logs import configure_logs

TRANSPORT_ALIASES.update(dict.fromkeys(("redis", "rediss"), "uptier_workers.transports.redis:Transport"))
TRANSPORT_ALIASES["sqs"] = "uptier_workers.transports.sqs:Transport"


def create_app(config: Config, broker_url: str) -> Celery:
    address = parse_address(broker_url)
    is_sqs = address.kind == "sqs"  # whose URL is ours, not kombu's, to read
    app = Celery("uptier", broker="sqs://aws" if is_sqs else broker_url, set_as_current=True)
    app.conf.update(
        broker_transport_options={"address": address} if is_sqs else address.transport_options,
        broker_use_ssl=address.tls,
        broker_heartbeat=math.ceil(config.workers.lease_seconds / 2),  # also shows that RabbitMQ is there
        broker_channel_error_retry=True,
        broker_connection_retry_on_startup=True,
        accept_content=["json"],
        task_ignore_result=True,
        worker_consumer="uptier_workers.consumer:Consumer",
        worker_prefetch_multiplier=1,  # a worker takes no more than it has threads for
        worker_enable_prefetch_count_reduction=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,  # leases decide who may commit
        worker_disable_rate_limits=True,
        worker_enable_remote_control=False,
        worker_redirect_stdouts=False,
    )
    signals.setup_logging.connect(lambda **_: None, weak=False)  # keeps Celery from replacing our logging
    return app


def prepare(addresses: Addresses) -> Broker:
    configure_logs()
    warnings.simplefilter("ignore", SecurityWarning)  # about root and pickle, and we accept only JSON
    warnings.simplefilter("ignore", CPendingDeprecationWarning)  # about a setting that we have chosen
    for name in (
        "CELERY_BROKER_URL",
        "CELERY_BROKER_READ_URL",
        "CELERY_BROKER_WRITE_URL",
        "CELERY_RESULT_BACKEND",
    ):
        os.environ.pop(name, None)  # meant for another program, yet Celery would prefer them to our settings
    broker = Broker(addresses.broker_url)
    broker.check()
    broker.close()  # it connects again when it is needed
    return broker
