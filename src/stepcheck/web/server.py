"""Binding the address and running the application on it."""

import errno
import gc
import socket

import uvicorn
from starlette.types import ASGIApp

from stepcheck.model.errors import InputError

_SECONDS_TO_FINISH = 10
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def listening(host: str, port: int) -> socket.socket:
    """Connections queue from now on, so the address can be announced before the application runs."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise InputError(f"port {port} of {host} is taken. Name another with --port; 0 picks a free one.") from None
        why = (error.strerror or str(error)).partition(" (while")[0].lower()
        raise InputError(f"can't listen on port {port} of {host}: {why}") from None


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def server_for(app: ASGIApp) -> uvicorn.Server:
    # At Python's own threshold, two fifths of a large comparison go on looking for cycles among trials that have none.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        server_header=False,
        lifespan="on",
        ws="none",
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
    )
    return uvicorn.Server(config)
