"""The whole server as one ASGI application."""

import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from stepcheck.agents.threads import start_thread
from stepcheck.metrics import comparing  # noqa: F401  # loads SciPy now, so that no page waits for it
from stepcheck.model.errors import InputError
from stepcheck.store.database import StoreError
from stepcheck.web import pages
from stepcheck.web.guards import Access, Guards
from stepcheck.web.ingest import Ingest
from stepcheck.web.replies import RETRY_SOON, TRACES, refusal
from stepcheck.web.site import Site
from stepcheck.workflows.receiving import Receiver


def make_app(site: Site, access: Access | None = None) -> ASGIApp:
    """It makes the store if there is none, and refuses a suite or store that can't be used."""
    receiver = Receiver(site.store, site.suite)

    @asynccontextmanager
    async def sweeping(_: Starlette) -> AsyncIterator[None]:
        stop = threading.Event()
        start_thread(lambda: receiver.sweep_until(stop))
        yield
        stop.set()

    routes = [Route(TRACES, Ingest(receiver).export, methods=["POST"]), *pages.routes(site)]
    app = Starlette(
        routes=routes, exception_handlers=dict.fromkeys((InputError, HTTPException), _explained), lifespan=sweeping
    )
    return Guards(app, access or Access())


def _explained(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return refusal(request, error.status_code, error.detail, error.headers)
    if isinstance(error, StoreError):
        return refusal(request, 503, str(error), RETRY_SOON)
    return refusal(request, 400, str(error))
