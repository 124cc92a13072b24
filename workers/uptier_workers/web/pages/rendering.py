"""Fill a template, or send the browser on."""

from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from uptier_workers.web.callers import Caller
from uptier_workers.web.pages import formats

HEADERS = {
    "Content-Security-Policy": "default-src 'self'; object-src 'none'; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # with none at all, a form's Origin would be "null"
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
_MAX_COUNTED = 99
_TITLES = {403: "Not allowed", 404: "Not found", 409: "Things have moved on", 413: "Too large"}


def link(path: str, **query: object) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}" if given else path


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= formats.FILTERS
_templates.globals["link"] = link


def fill(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    theme = request.cookies.get("theme")
    html = _templates.get_template(template).render({"theme": theme, "viewer": None, "waiting": 0} | values)
    return HTMLResponse(html, status, HEADERS)


def render(request: Request, caller: Caller, template: str, **values: Any) -> Response:
    """A page with the navigation. The caller is its `viewer`, since `caller` is a word of Jinja's."""
    count = len(caller.client.approvals(user=caller.user(), limit=_MAX_COUNTED + 1))
    waiting = f"{_MAX_COUNTED}+" if count > _MAX_COUNTED else count
    tiers = [tier.name for tier in caller.client.config.tiers]
    return fill(request, template, viewer=caller, waiting=waiting, tiers=tiers, **values)


def go_to(path: str, **query: object) -> Response:
    return RedirectResponse(link(path, **query), 303)


def error_page(request: Request, status: int, message: str) -> Response:
    """It asks nothing of the database, which may be what is wrong."""
    if status == 401:
        here = f"{quote(request.scope['path'])}?{request.url.query}".rstrip("?")
        return go_to("/signin", next=here if request.method == "GET" and here != "/" else None)
    title = _TITLES.get(status, "That did not work" if status < 500 else "Something went wrong")
    caller = getattr(request.state, "caller", None)
    return fill(request, "error.html", status, viewer=caller, code=status, title=title, message=message)
