"""The whole server as one ASGI application."""

from importlib.util import find_spec

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp

from stepcheck.model.errors import InputError
from stepcheck.store.database import Store, StoreError
from stepcheck.web.guards import Access, Guards
from stepcheck.web.replies import refusal
from stepcheck.web.site import Site


def make_app(site: Site, access: Access | None = None) -> ASGIApp:
    with Store(site.store):
        pass
    routes = []
    if find_spec("stepcheck.web.pages"):
        from stepcheck.web import pages

        routes = pages.routes(site)
    app = Starlette(routes=routes, exception_handlers={InputError: _explained, HTTPException: _explained})
    return Guards(app, access or Access())


def _explained(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return refusal(request, error.status_code, error.detail, error.headers)
    if isinstance(error, StoreError):
        return refusal(request, 503, str(error), {"Retry-After": "2"})
    return refusal(request, 400, str(error))
