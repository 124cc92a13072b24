"""Add the dashboard to the app."""

from pathlib import Path

from fastapi import FastAPI
from starlette.staticfiles import StaticFiles

from uptier_workers.web.api.files import upload_file
from uptier_workers.web.api.turns import UPLOADING
from uptier_workers.web.pages import approvals, costs, grid, memories, reviews, run, runs, signin
from uptier_workers.web.pages.shield import Shield


def install(app: FastAPI, public_url: str | None) -> None:
    """Call it after the gate is added, so that another site's request is refused before that."""
    for page in (signin, runs, run, approvals, reviews, grid, costs, memories):
        app.include_router(page.router, include_in_schema=False)
    app.add_api_route(
        "/upload/files", upload_file, methods=["POST"], dependencies=UPLOADING, include_in_schema=False
    )
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    app.add_middleware(Shield, public_url=public_url)
