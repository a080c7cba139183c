"""Downloading a model through the real Hub client, from a stand-in Hub on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import refusal, xlnmt

from fairseq_xlnmt.runtime.model_folder import file_digest

COMMIT = "a" * 40


@pytest.fixture
def hub(model, data, tmp_path):
    """The options that point `xlnmt` at the stand-in, and the paths that it has been asked for."""
    repositories, asked = {"digits": model, "other": data}, []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            _, owner, name, *rest = self.path.removeprefix("/api/models").split("/")
            if name not in repositories:
                return self.send_error(404)
            file = repositories[name].joinpath(*rest[2:] or ["config.json"])
            body = file.read_bytes() if rest else json.dumps({"id": f"{owner}/{name}", "sha": COMMIT}).encode()
            self.send_response(200)
            for header in {"Content-Length": len(body), "ETag": file_digest(file), "X-Repo-Commit": COMMIT}.items():
                self.send_header(*header)
            self.end_headers()
            return self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
            "no_proxy": "127.0.0.1",
        }
        yield {"env": environment, "cwd": tmp_path, "stdin": "一二三\n"}, asked
        server.shutdown()


def test_a_model_is_downloaded_once_and_then_works_offline(hub):
    options, asked = hub
    assert xlnmt("translate", "someone/digits", **options).stdout == "satu dua tiga\n"
    assert f"/someone/digits/resolve/{COMMIT}/model.safetensors" in asked
    asked.clear()
    options["env"]["HF_HUB_OFFLINE"] = "1"
    assert xlnmt("translate", "someone/digits", **options).stdout == "satu dua tiga\n"
    assert asked == []


def test_an_unknown_or_foreign_repository_is_refused_before_its_weights(hub):
    options, asked = hub
    assert "no folder rnu/model here" in refusal("translate", "rnu/model", **options)
    assert "not a model folder" in refusal("translate", "someone/other", **options)
    assert {path.rpartition("/")[2] for path in asked if "/resolve/" in path} == {"config.json"}
