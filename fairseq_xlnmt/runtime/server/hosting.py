"""Running the app on a socket."""

import socket

import uvicorn
from fastapi import FastAPI

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.runtime.server.settings import ServerSettings

# Connections that are idle or still sending are not in the queue, but each may hold a request's worth of memory.
_SPARE_CONNECTIONS = 1000


def listen(settings: ServerSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        raise UserError(f"cannot listen: {error.strerror}; choose another --port or --host") from error
    # Otherwise each answer's body waits some 40 ms for the client to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def build_server(app: FastAPI, settings: ServerSettings) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        access_log=False,  # it would hold the URL's query, in which some clients put the text and the key
        log_level="warning",
        limit_concurrency=settings.max_queue + _SPARE_CONNECTIONS,
        lifespan="off",
        ws="none",
    )
    return uvicorn.Server(config)
