"""Uptier's processes: the Celery app, the command line and the local stack."""
