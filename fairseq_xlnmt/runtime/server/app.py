"""The HTTP endpoints, with their admission rules and LibreTranslate's error format."""

import hmac
import logging
import time
import traceback
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from fastapi import FastAPI, Request
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import HTMLResponse, JSONResponse, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.pages import language_name, render
from fairseq_xlnmt.runtime.server.catalogue import Catalogue
from fairseq_xlnmt.runtime.server.protocol import DetectRequest, TranslateRequest, parse, read_fields
from fairseq_xlnmt.runtime.server.service import Service
from fairseq_xlnmt.runtime.server.settings import ServerSettings, is_loopback
from fairseq_xlnmt.runtime.translator import Translator

logger = logging.getLogger(__name__)

_LOCAL_ORIGINS = r"https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?"
_BYTES_PER_CHARACTER = 12  # at worst: four bytes of UTF-8, each percent-encoded

_Handler = Callable[[Request, dict[str, Any]], Awaitable[Any]]


def create_app(translators: Sequence[Translator], settings: ServerSettings, **search: Any) -> FastAPI:
    """`search` has the `beam`, `lenpen` and `batch_size` of `Translator.translate`."""
    catalogue = Catalogue(translators)
    service, gate = Service(catalogue, search), _Gate(settings)
    # FastAPI's own documentation pages load scripts from other hosts.
    app = FastAPI(openapi_url=None)
    app.add_exception_handler(HTTPException, lambda _, error: _error(error.status_code, error.detail))
    app.add_middleware(
        CORSMiddleware,
        allow_origin_regex=".*" if settings.api_key else _LOCAL_ORIGINS,
        allow_methods=["GET", "POST"],
        allow_headers=["*"],
    )

    async def translate(request: Request, fields: dict[str, Any]) -> Any:
        async def check_wanted() -> None:
            if await request.is_disconnected():
                raise ClientDisconnect

        return await service.translate(parse(TranslateRequest, fields), check_wanted)

    async def detect(request: Request, fields: dict[str, Any]) -> Any:
        return service.detect(parse(DetectRequest, fields))

    def add_constant(path: str, content: Any, kind: type[Response] = JSONResponse) -> None:
        async def endpoint(request: Request) -> Response:
            return kind(content)

        app.add_route(path, endpoint, ["GET", "POST"])

    languages = catalogue.describe()
    names = [" → ".join(map(language_name, direction)) for direction in catalogue.translators]
    summary = " · ".join(names) if len(names) <= 2 else f"{len(names)} directions between {len(languages)} languages"
    page = render("translate", languages=languages, summary=summary, key_required=bool(settings.api_key))
    app.add_route("/translate", gate.guard(translate), ["POST"])
    app.add_route("/detect", gate.guard(detect), ["POST"])
    add_constant("/languages", languages)
    add_constant("/frontend/settings", _frontend_settings(catalogue, settings))
    add_constant("/health", {"status": "ok"})
    add_constant("/", page, HTMLResponse)
    return app


class _Gate:
    """Admits requests, turns their failures into answers, and logs them without their text."""

    def __init__(self, settings: ServerSettings) -> None:
        self._settings = settings
        self._in_hand = 0

    def guard(self, handler: _Handler) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            start = time.perf_counter()
            response = await self._answer(handler, request)
            logger.info("/%s %d %.0f ms", handler.__name__, response.status_code, 1000 * (time.perf_counter() - start))
            return response

        return endpoint

    async def _answer(self, handler: _Handler, request: Request) -> Response:
        try:
            fields = await read_fields(request, self._settings.max_request_bytes)
            self._authorise(request, fields.get("api_key"))
            if self._in_hand >= self._settings.max_queue:
                return _error(429, f"Slowdown: {self._in_hand} requests are waiting already", {"Retry-After": "1"})
            self._in_hand += 1
            try:
                return JSONResponse(await handler(request, fields))
            finally:
                self._in_hand -= 1
        except HTTPException as error:
            return _error(error.status_code, error.detail)
        except UserError as error:
            return _error(400, str(error))
        except ClientDisconnect:
            return _error(499, "The client left")
        except Exception as error:
            # An exception's message may quote the text, so only its type and place are logged.
            logger.error("%s at\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
            return _error(500, "Cannot translate text; the server's log has the cause")

    def _authorise(self, request: Request, key: object) -> None:
        if expected := self._settings.api_key:
            if not isinstance(key, str) or not hmac.compare_digest(ascii(key), ascii(expected)):
                raise HTTPException(403, "Invalid API key" if key else "This server needs an API key in api_key")
        # A proxy, or a web page that points its own name at loopback, would make a keyless server public.
        elif not is_loopback(request.url.hostname or ""):
            raise HTTPException(403, "Without an API key, this server answers only at localhost or a loopback address")


def _error(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"error": message}, status, headers)


def _frontend_settings(catalogue: Catalogue, settings: ServerSettings) -> dict[str, Any]:
    """What LibreTranslate's apps ask before they start."""
    source, target = ({"code": code, "name": language_name(code)} for code in next(iter(catalogue.translators)))
    return {
        "charLimit": settings.max_request_bytes // _BYTES_PER_CHARACTER,
        "frontendTimeout": 250,
        "apiKeys": bool(settings.api_key),
        "keyRequired": bool(settings.api_key),
        "suggestions": False,
        "filesTranslation": False,
        "supportedFilesFormat": [],
        "language": {"source": source, "target": target},
    }
