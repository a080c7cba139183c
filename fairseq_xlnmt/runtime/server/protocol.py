"""Reading a request in any of the encodings that LibreTranslate's clients use."""

import asyncio
import json
from typing import Annotated, Any, Literal
from urllib.parse import parse_qsl

from fastapi import HTTPException, Request
from pydantic import BaseModel, Field, ValidationError

from fairseq_xlnmt.errors import UserError

MAX_ALTERNATIVES = 10
MAX_TEXTS = 10_000
BODY_SECONDS = 30
_MAX_FIELDS = MAX_TEXTS + 20

_Tag = Annotated[str, Field(max_length=40)]


class DetectRequest(BaseModel):
    q: str | Annotated[list[str], Field(max_length=MAX_TEXTS, fail_fast=True)] = Field(
        description=f"a string or a list of at most {MAX_TEXTS} strings"
    )

    @property
    def texts(self) -> list[str]:
        return [self.q] if isinstance(self.q, str) else self.q


class TranslateRequest(DetectRequest):
    source: _Tag = Field(description="a language code or auto")
    target: _Tag = Field(description="a language code")
    format: Literal["text", "html"] = Field("text", description="text or html")
    alternatives: int = Field(0, le=MAX_ALTERNATIVES, description=f"a whole number up to {MAX_ALTERNATIVES}")


def parse[Parsed: BaseModel](kind: type[Parsed], fields: dict[str, Any]) -> Parsed:
    """An empty field counts as an absent one, as in LibreTranslate."""
    try:
        return kind.model_validate({name: value for name, value in fields.items() if value not in ("", None, [])})
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        if problem["type"] == "missing":
            raise UserError(f"Invalid request: missing {name} parameter") from None
        raise UserError(f"Invalid request: {name} must be {kind.model_fields[name].description}") from None


async def read_fields(request: Request, max_bytes: int) -> dict[str, Any]:
    """The fields of the URL's query and of a JSON, form or multipart body."""
    body = await _read_body(request, max_bytes)
    content_type = request.headers.get("content-type", "").lower()
    pairs: list[tuple[str, Any]] = request.query_params.multi_items()
    try:
        # curl and fetch() send JSON under other content types unless they are told otherwise.
        if "json" in content_type or body.startswith(b"{"):
            return dict(pairs) | _json_object(body)
        if content_type.startswith("multipart/"):
            request._body = body  # where Starlette looks, once the stream has been read
            async with request.form(max_files=0, max_fields=_MAX_FIELDS, max_part_size=max_bytes) as form:
                pairs += form.multi_items()
        else:
            # Starlette's own parser reads the unescaped UTF-8 of `curl -d` as Latin-1.
            pairs += parse_qsl(body.decode(), keep_blank_values=True, errors="strict", max_num_fields=_MAX_FIELDS)
    except ValueError:
        raise UserError(f"Invalid request: the form must be in UTF-8, with at most {MAX_TEXTS} texts") from None
    texts = [value for name, value in pairs if name == "q"]
    return dict(pairs) | ({"q": texts} if len(texts) > 1 else {})


def _json_object(body: bytes) -> dict[str, Any]:
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise UserError("Invalid JSON format: the body must be one JSON object")
    return fields


async def _read_body(request: Request, max_bytes: int) -> bytes:
    body, size = bytearray(), 0
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for block in request.stream():
                size += len(block)
                if size <= max_bytes:
                    body += block
                # Most clients listen only once they have sent everything, so a moderate excess is read and dropped.
                elif size > max_bytes + (64 << 20):
                    break
    except TimeoutError:
        raise HTTPException(408, f"The request did not arrive within {BODY_SECONDS} seconds") from None
    if size > max_bytes:
        raise HTTPException(413, f"Invalid request: it exceeds the limit of {max_bytes} bytes; send it in parts")
    return bytes(body)
