"""Trade a sign-in link or a key for the dashboard's cookie, and give it up again."""

import re

from fastapi import APIRouter, Request, Response

from uptier.client import Client
from uptier.keys import BROWSER_SECONDS
from uptier_workers.web.gate import COOKIE
from uptier_workers.web.pages.fields import Text
from uptier_workers.web.pages.rendering import fill, go_to

router = APIRouter()

_OWN_PATH = re.compile(r"/(?:runs|approvals|reviews|costs|memories)[!-~]*")


@router.get("/signin")
def show(request: Request, token: str = "", next: str = "") -> Response:
    client: Client = request.app.state.client
    if token and client.keys.find(token, "link"):  # a key in an address would stay in the history
        if request.headers.get("sec-fetch-site", "none") == "none":
            return sign_in(request, token, next)
        # Another site may be leading the viewer into a tenant of its own, so they are asked first.
        return _form(request, next, token=token)
    if request.state.caller:
        return _onwards(next)
    return _form(request, next, problem="That link has been used, or has expired." if token else None)


@router.post("/signin")
def sign_in(request: Request, token: Text = "", next: Text = "") -> Response:
    client: Client = request.app.state.client
    if (browser := client.keys.sign_in(token.strip())) is None:
        return _form(request, next, problem="That key is unknown, revoked or expired.")
    if browser.role == "monitor":
        client.keys.sign_out(browser.key)
        return _form(request, next, problem="A monitor's key reads only the health and the metrics.")
    if earlier := request.cookies.get(COOKIE):
        client.keys.sign_out(earlier)
    is_https = (client.config.web.url or request.url.scheme).startswith("https")
    response = _onwards(next)
    response.set_cookie(COOKIE, browser.key, BROWSER_SECONDS, secure=is_https, httponly=True, samesite="lax")
    return response


@router.post("/signout")
def sign_out(request: Request) -> Response:
    request.app.state.client.keys.sign_out(request.cookies.get(COOKIE, ""))
    response = go_to("/signin")
    response.delete_cookie(COOKIE)
    return response


def _form(request: Request, next: str, token: str = "", problem: str | None = None) -> Response:
    return fill(request, "signin.html", 403 if problem else 200, next=next, token=token, problem=problem)


def _onwards(path: str) -> Response:
    return go_to(path if _OWN_PATH.fullmatch(path) else "/runs")
