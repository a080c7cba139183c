"""``xlnmt serve``"""

import argparse
import logging
import os
import signal

from fairseq_xlnmt.cli import model_options
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.runtime.server.settings import KEY_VARIABLE, ServerSettings

EXAMPLE = """xlnmt serve run/model
  curl http://127.0.0.1:5000/translate -d q=显示证书 -d source=zh -d target=ms"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, defaults = parser.add_argument, ServerSettings()
    add("models", nargs="+", metavar="MODEL", help="model folders or Hub ids, each with its own directions")
    add("--port", type=int, default=defaults.port, help="0 picks a free one (default: %(default)s)")
    add("--host", default=defaults.host, help="any but loopback needs an API key (default: %(default)s)")
    add("--api-key", metavar="KEY", help=f"what clients must send; ${KEY_VARIABLE} keeps it out of the process list")
    add(
        "--max-request-bytes",
        type=int,
        metavar="N",
        default=defaults.max_request_bytes,
        help="a larger request gets status 413 (default: %(default)s)",
    )
    add(
        "--max-queue",
        type=int,
        metavar="N",
        default=defaults.max_queue,
        help="with this many requests in hand, the next gets status 429 (default: %(default)s)",
    )
    model_options.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    api_key = (args.api_key or os.environ.get(KEY_VARIABLE, "")).strip()
    settings = ServerSettings(args.host, args.port, api_key, args.max_request_bytes, args.max_queue)
    try:
        import python_multipart  # noqa: F401  (Starlette would miss it only at the first multipart request)

        from fairseq_xlnmt.runtime.server.app import create_app, logger
        from fairseq_xlnmt.runtime.server.hosting import build_server, listen, url_of
    except ModuleNotFoundError as error:
        raise UserError(
            f"the server needs {error.name}; install the serve extra: pip install fastapi uvicorn python-multipart"
        ) from error

    # The port is taken first, so that a clash shows before the models have loaded.
    with listen(settings) as listener:
        translators = [
            model_options.load(argparse.Namespace(**vars(args), model=model)) for model in dict.fromkeys(args.models)
        ]
        server = build_server(create_app(translators, settings, **model_options.search(args)), settings)
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        logger.propagate = False
        # uvicorn finishes the requests in hand and then raises the signal again, which would end in a failure status.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, server.handle_exit)
        directions = ", ".join("-".join(direction) for translator in translators for direction in translator.directions)
        print(f"Serving {directions} at {url_of(listener)} (Ctrl-C stops)", flush=True)
        server.run([listener])
