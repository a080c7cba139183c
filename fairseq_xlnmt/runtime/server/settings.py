"""Where the server listens, who may call it, and how much it takes on."""

import ipaddress
from dataclasses import dataclass, field
from functools import lru_cache

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.runtime.search_options import check_number

KEY_VARIABLE = "XLNMT_API_KEY"


@lru_cache(maxsize=16)
def is_loopback(host: str) -> bool:
    """Names other than `localhost` are not looked up, since what they lead to can change."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@dataclass(frozen=True)
class ServerSettings:
    host: str = "127.0.0.1"
    port: int = 5000
    api_key: str = field(default="", repr=False)
    max_request_bytes: int = 2_000_000
    max_queue: int = 256  # requests in hand

    def __post_init__(self) -> None:
        check_number("--port", self.port, 0, 65535)
        check_number("--max-request-bytes", self.max_request_bytes, 1)
        check_number("--max-queue", self.max_queue, 1)
        if not self.api_key.strip() and not is_loopback(self.host):
            raise UserError(
                f"on {self.host or 'every address'}, anyone who reaches this machine could use the models; "
                f"set an API key in {KEY_VARIABLE} or with --api-key, or leave out --host"
            )
