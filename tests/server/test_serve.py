"""The real command, with a trained model."""

import http.client
import json
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.error import HTTPError

import pytest
from libretranslatepy import LibreTranslateAPI
from support import BIN, ENVIRONMENT, ROOT, xlnmt

from fairseq_xlnmt import Translator
from fairseq_xlnmt.files import read_lines, write_lines

MODEL = ROOT / "tests/fixtures/model-v1"
SOURCES = read_lines(ROOT / "tests/fixtures/data-v1/text/train.zh-ms.zh")


@contextmanager
def served():
    command = [BIN / "xlnmt", "serve", MODEL, "--port", "0", "--threads", "1"]
    environment = ENVIRONMENT | {"XLNMT_API_KEY": "kunci"}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=environment, text=True
    ) as process:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())
            assert address, process.stderr.read()
            yield process, address[0]
        finally:
            process.kill()


@pytest.fixture(scope="module")
def client():
    with served() as (_, url):
        yield LibreTranslateAPI(url, "kunci")


@pytest.fixture(scope="module")
def translator():
    return Translator.load(MODEL, threads=1)


def test_the_libretranslate_client_works_unchanged(client):
    assert client.translate("三一四", "zh", "ms") == client.translate("三一四", "auto", "ms") == "tiga satu empat"
    assert client.languages()[0] == {"code": "zh", "name": "Chinese", "targets": ["ms"]}
    assert [client.detect(text)[0]["language"] for text in ("三一四", "tiga satu")] == ["zh", "ms"]
    with pytest.raises(HTTPError, match="403"):
        LibreTranslateAPI(client.url, "salah").translate("三一四", "zh", "ms")


def test_the_command_the_api_and_the_server_agree(client, translator, tmp_path):
    lines = [*SOURCES[:20], "", "。".join(SOURCES[:150]), "  ", "三一%s四", "五\r六\u2028七", ""]
    write_lines(tmp_path / "input", lines)
    expected = "".join(f"{line}\n" for line in translator.translate(lines))
    assert xlnmt("translate", MODEL, "-i", tmp_path / "input").stdout == expected
    assert client.translate((tmp_path / "input").read_bytes().decode(), "zh", "ms") == expected


def test_32_clients_each_get_their_own_answers(client, translator):
    # The placeholder makes every answer unique, whatever the model says.
    lines = [f"{source} {{client{index}}}" for index, source in enumerate(SOURCES[: 32 * 8])]
    with ThreadPoolExecutor(32) as pool:
        answers = list(pool.map(lambda line: client.translate(line, "zh", "ms", timeout=120), lines))
    assert answers == translator.translate(lines)
    assert len(set(answers)) == len(lines)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_stopping_finishes_the_request_in_hand_and_the_log_has_no_text(translator, stop):
    body = json.dumps({"q": SOURCES[:300], "source": "zh", "target": "ms"}).encode()
    with served() as (process, url):
        connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=120)
        connection.request(
            "POST", "/translate?api_key=kunci", headers={"Expect": "100-continue", "Content-Length": len(body)}
        )
        assert b"100 Continue" in connection.sock.recv(100)  # the server has the request in hand
        process.send_signal(stop)
        connection.send(body)
        assert json.load(connection.getresponse()) == {"translatedText": translator.translate(SOURCES[:300])}
        log = process.communicate(timeout=120)[1]
    assert process.returncode == 0
    assert re.fullmatch(r"[-\d :,]+ /translate 200 \d+ ms\n", log)
