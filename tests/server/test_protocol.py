import http.client
import logging
import socket
import urllib.request
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import islice

import pytest
from serving import call, serving, word_list_translator

from fairseq_xlnmt.cli import main
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.runtime.server.catalogue import Catalogue
from fairseq_xlnmt.runtime.server.settings import ServerSettings
from fairseq_xlnmt.runtime.translator import Translator

EN_MS = {"source": "en", "target": "ms"}
JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return word_list_translator(tmp_path_factory.mktemp("words"))


@pytest.fixture(scope="module")
def url(model):
    with serving(model[0], max_request_bytes=100_000) as url:
        yield url


@pytest.fixture
def translate(url):
    return lambda q, **fields: call(f"{url}/translate", q=q, **EN_MS | fields)


def test_a_string_gives_a_string_and_a_list_a_list(translate):
    assert translate("one two\r\n\nthree\n") == (200, {"translatedText": "satu dua\r\n\ntiga\n"})
    assert translate(["one", "", "two\nsix"], api_key="") == (200, {"translatedText": ["satu", "", "dua\nenam"]})


def multipart(**fields):
    parts = (f'--x\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n{text}\r\n' for name, text in fields.items())
    return "".join(parts) + "--x--\r\n"


@pytest.mark.parametrize(
    ("query", "body", "content_type"),
    [
        ("", "q=f%C3%BCnf+eins&source=de&target=ms", "application/x-www-form-urlencoded"),
        ("", "q=fünf eins&source=de-AT&target=MS&format=", "application/x-www-form-urlencoded"),
        ("", multipart(q="fünf eins", source="de", target="ms"), "multipart/form-data; boundary=x"),
        ("", '{"q": "fünf eins", "source": "de", "target": "ms", "format": null}', "text/plain"),
        ("?q=f%C3%BCnf+eins&source=de&target=ms", "", "text/plain"),
    ],
)
def test_every_encoding_of_a_request_gives_the_same(url, query, body, content_type):
    answer = call(f"{url}/translate{query}", body.encode(), {"Content-Type": content_type})
    assert answer == (200, {"translatedText": "lima satu"})


def test_a_repeated_form_field_is_a_list(url):
    assert call(f"{url}/translate", b"q=one&q=two&source=en&target=ms")[1] == {"translatedText": ["satu", "dua"]}


def test_alternatives(translate):
    assert translate("one", alternatives="2")[1] == {"translatedText": "satu", "alternatives": ["satu!", "satu!!"]}
    assert translate(["one\n\ntwo", " "], alternatives=1)[1]["alternatives"] == [["satu!\n\ndua!"], []]
    assert translate("one", alternatives=1, format="html")[1] == {"translatedText": "satu", "alternatives": []}


def test_html_keeps_its_markup_and_its_escapes(translate):
    page = (
        "<P title='one'>one <a href=/two?a&b>two</a> &lt;b&gt; &amp; six<br>\n<code>one</code></P><script>one</script>"
    )
    expected = page.replace(">one <a", ">satu <a").replace(">two<", ">dua<").replace("six", "enam")
    assert translate(page, format="html") == (200, {"translatedText": expected})


def test_the_source_language_is_detected(url, translate):
    detected = {"confidence": 100, "language": "de"}
    assert translate("drei vier", source="auto")[1] == {"translatedText": "tiga empat", "detectedLanguage": detected}
    answer = translate(["three four", "drei vier", "nine one"], source="auto")[1]
    assert answer["translatedText"] == ["tiga empat", "tiga empat", "sembilan satu"]
    assert [found["language"] for found in answer["detectedLanguage"]] == ["en", "de", "en"]
    assert call(f"{url}/detect", q="tiga empat") == (200, [{"confidence": 100, "language": "ms"}])
    assert call(f"{url}/detect", q="ᠨᠢᠭᠡ ᠬᠣᠶᠠᠷ")[1][0]["language"] == "mong"


def test_what_clients_ask_first(url, translate):
    languages = call(f"{url}/languages")[1]
    assert languages[:2] == [
        {"code": "en", "name": "English", "targets": ["ms", "mong"]},
        {"code": "ms", "name": "Malay", "targets": []},
    ]
    assert translate("six", target="mn")[1] == {"translatedText": "ᠵᠢᠷᠭᠤᠭ\u180eᠠ"}
    assert call(f"{url}/health") == (200, {"status": "ok"})
    assert call(f"{url}/frontend/settings")[1]["keyRequired"] is False


@pytest.mark.parametrize(
    ("fields", "status", "message"),
    [
        ({"q": ""}, 400, "missing q"),
        ({"source": None}, 400, "missing source"),
        ({"q": 7}, 400, "q must be"),
        ({"q": ["one", None]}, 400, "q must be"),
        ({"q": [""] * 10_001}, 400, "at most 10000"),
        ({"target": "xx"}, 400, "en to xx is not supported"),
        ({"source": "ms", "target": "en"}, 400, "translates en-ms, de-ms"),
        ({"source": ["en"]}, 400, "source must be"),
        ({"source": "\ud800"}, 400, "source must be"),
        ({"format": "pdf"}, 400, "format must be"),
        ({"alternatives": "some"}, 400, "alternatives must be"),
        ({"alternatives": 11}, 400, "up to 10"),
        ({"q": "one " * 1_000_000}, 413, "limit of 100000 bytes"),
    ],
)
def test_a_bad_request_gets_its_status_and_the_server_carries_on(translate, fields, status, message):
    found, answer = translate(**{"q": "one"} | fields)
    assert (found, list(answer)) == (status, ["error"])
    assert message in answer["error"]
    assert translate("one")[0] == 200


@pytest.mark.parametrize(
    ("path", "body", "headers", "status"),
    [
        ("translate", b'{"q": ', JSON, 400),
        ("translate", b'["one"]', JSON, 400),
        pytest.param("translate", b"[" * 50_000, JSON, 400, id="deep"),
        ("translate", b"q=%FF&source=en&target=ms", {}, 400),
        ("translate", b"one", {"Content-Type": "multipart/form-data; boundary=x"}, 400),
        ("translate", b"one", {"Content-Type": "multipart/form-data"}, 400),
        ("translate", None, {}, 405),
        ("translate_file", b"", {}, 404),
    ],
)
def test_malformed_requests_are_answered_in_the_error_format(url, path, body, headers, status):
    found, answer = call(f"{url}/{path}", body, headers)
    assert (found, list(answer)) == (status, ["error"])


def test_half_of_a_surrogate_pair_is_replaced(translate):
    for text_format in ("text", "html"):
        assert translate("one \ud83d", format=text_format) == (200, {"translatedText": "satu \ufffd"})


def test_an_api_key_guards_translation_but_not_the_health_check(model):
    with serving(model[0], api_key="kunci-é") as url:
        for key, status in [(None, 403), ("kunci", 403), (7, 403), ("kunci-é", 200)]:
            assert call(f"{url}/translate", q="one", **EN_MS, api_key=key)[0] == status
            assert call(f"{url}/detect", q="one", api_key=key)[0] == status
        assert call(f"{url}/health")[0] == 200


def test_without_a_key_only_local_pages_may_read_answers(url):
    assert call(f"{url}/translate", headers={"Host": "example.invalid"}, q="one", **EN_MS)[0] == 403
    for origin, allowed in {"http://localhost:3000": True, "http://localhost.example.invalid": False}.items():
        with urllib.request.urlopen(urllib.request.Request(f"{url}/languages", headers={"Origin": origin})) as response:
            assert ("Access-Control-Allow-Origin" in response.headers) == allowed


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "127.0.0.1.example.invalid"])
def test_another_address_needs_a_key_and_is_refused_before_any_socket_is_made(host, monkeypatch, capsys):
    for name in ("socket", "create_server", "getaddrinfo"):
        monkeypatch.setattr(socket, name, lambda *_, **__: pytest.fail("the network was touched"))
    monkeypatch.setenv("XLNMT_API_KEY", " ")
    assert main(["serve", "model", "--host", host]) == 1
    assert "set an API key" in capsys.readouterr().err
    assert ServerSettings(host, api_key="kunci").host == host


def test_a_port_in_use_is_named(url, capsys):
    assert main(["serve", "model", "--port", url.rpartition(":")[2]]) == 1
    assert "another --port" in capsys.readouterr().err


def test_two_models_for_one_direction_are_refused(model):
    with pytest.raises(UserError, match="both translate en-ms"):
        Catalogue([model[0], Translator(model[0].folder, model[1], "words")])


def test_waiting_requests_share_a_batch_and_overload_is_refused(model):
    translator, engine = model
    with serving(translator, max_queue=6) as url, ThreadPoolExecutor(9) as pool:

        def send(text):
            return pool.submit(call, f"{url}/translate", q=text, **EN_MS)

        engine.batch_sizes.clear()
        with engine.held():
            first = send("one")
            assert engine.searching.wait(60)
            others = {send(f"two {number}"): number for number in range(8)}
            refused = list(islice(as_completed(others), 3))
            assert [request.result()[0] for request in refused] == [429] * 3
            assert call(f"{url}/health")[0] == 200
        assert first.result() == (200, {"translatedText": "satu"})
        for request in others.keys() - refused:
            assert request.result() == (200, {"translatedText": f"dua {others[request]}"})
        assert engine.batch_sizes == [1, 5]
        assert send("three").result()[0] == 200


def test_a_failure_spares_the_rest_of_its_batch_and_logs_no_text(model, caplog):
    translator, engine = model
    caplog.set_level(logging.DEBUG)
    with serving(translator, max_queue=4) as url, ThreadPoolExecutor(5) as pool:
        address = f"{url}/translate?source=en&target=ms&q=secret"
        with engine.held():
            pool.submit(call, address, b"")
            assert engine.searching.wait(60)
            # The queue is full, and so the batch is complete, once one of these has been refused.
            requests = {
                pool.submit(call, f"{address}+{word}", b""): word for word in ("crash", "crash+1", "one", "two")
            }
            del requests[next(as_completed(requests))]
        for request, word in requests.items():
            assert request.result()[0] == (500 if "crash" in word else 200)
            assert "crash" not in str(request.result())
    assert "RuntimeError" in caplog.text
    assert "/translate 200" in caplog.text
    assert "secret" not in caplog.text


def test_a_long_request_goes_in_turns(model, translate):
    model[1].batch_sizes.clear()
    answer = translate("\n".join(f"one {number}" for number in range(600)))[1]
    assert answer["translatedText"].splitlines() == [f"satu {number}" for number in range(600)]
    assert model[1].batch_sizes == [256, 256, 88]


def test_a_request_is_dropped_when_its_client_leaves(model):
    translator, engine = model
    engine.batch_sizes.clear()
    with serving(translator) as url, engine.held():
        connection = http.client.HTTPConnection(url.removeprefix("http://"))
        connection.request("POST", "/translate", "source=en&target=ms&q=" + "%0A".join(map(str, range(600))))
        assert engine.searching.wait(60)
        connection.close()
        call(f"{url}/health")  # by now the server has seen the connection close
    assert engine.batch_sizes == [256]
