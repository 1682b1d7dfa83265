"""The command that serves the pages and receives traces."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from stepcheck.cli.options import AsJson, StoreFile
from stepcheck.cli.output import Output


def serve(
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 picks a free one.")] = 4318,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Any but this machine's own needs a token in STEPCHECK_TOKEN.")
    ] = "127.0.0.1",
    names: Annotated[
        list[str] | None, Option("--allow-host", metavar="NAME", help="Also answer to this name, such as a proxy's.")
    ] = None,
    suite: Annotated[
        str | None, Option(metavar="FILE", help="Grade with its tool traits, checks, defaults and judge.")
    ] = None,
    cases: Annotated[Path | None, Option(metavar="FILE", help="Where the promote button appends cases.")] = None,
    store: StoreFile = None,
    as_json: AsJson = False,
) -> None:
    """Serve the web pages, and receive OpenTelemetry traces at /v1/traces."""
    from stepcheck.web.app import make_app
    from stepcheck.web.guards import TOKEN_VARIABLE, access_for
    from stepcheck.web.replies import TRACES
    from stepcheck.web.server import listening, server_for, url_of
    from stepcheck.web.site import Site

    output = Output(as_json, store)
    access = access_for(host, names or (), os.environ.get(TOKEN_VARIABLE))
    with listening(host, port) as listener:
        app, url = make_app(Site(store, suite, cases), access), url_of(listener)
        if as_json:
            output.document({"url": url, "traces_url": url + TRACES})
        else:
            needs = f"Both need the token in {TOKEN_VARIABLE}. " if access.token else ""
            print(f"Pages   {url}\nTraces  {url}{TRACES}\n{needs}Ctrl-C stops the server.", flush=True)
        with suppress(KeyboardInterrupt):
            server_for(app).run([listener])
