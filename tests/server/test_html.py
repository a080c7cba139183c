import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairseq_xlnmt.runtime.server.formats import Html
from fairseq_xlnmt.text.placeholders import PLACEHOLDER


def shout(line):
    """Stands for a model: upper case, with placeholders kept."""
    return re.sub(r"(<x[\d-]+/>)|.", lambda match: match[1] or match[0].upper(), line.strip())


def translate(document, model=shout):
    parsed = Html(document)
    return parsed.assemble([model(line) for line in parsed.lines])


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (
            "<!doctype html><title>a</title>\n<p class=x> b <li>c",
            "<!doctype html><title>A</title>\n<p class=x> B <li>C",
        ),
        ('a <a title="b > c" href="/文">d</a> e', 'A <a title="b > c" href="/文">D</a> E'),
        ("a < b &amp; c &eacute; &lt;script&gt;", "A &lt; B &amp; C É &lt;SCRIPT&gt;"),
        (
            "<style>p > a {}</style><script>a<b</script>c<!-- d -->e",
            "<style>p > a {}</style><script>a<b</script>C<!-- d -->E",
        ),
        ("a <code>b <i>c</i></code> d<pre>e</pre>", "A <code>b <i>c</i></code> D<pre>e</pre>"),
        ('<div translate="no"><div>a</div>b</div>c', '<div translate="no"><div>a</div>b</div>C'),
        ("a <span class='x notranslate'>b</span> c", "A <span class='x notranslate'>b</span> C"),
        ("<ul><li translate=no>a<li>b</ul>", "<ul><li translate=no>a<li>B</ul>"),
        ("<td>&nbsp;</td><td><img src=a></td>", "<td>&nbsp;</td><td><img src=a></td>"),
        ("<p>\n <b>a</b> b\n</p>", "<p>\n <b>A</b> B\n</p>"),
        ("<b> a </b> b <i>c", "<b> A </b> B <i>C"),
        ("a &lt;x0-1/&gt; <b>c</b>", "A &lt;x0-1/&gt; <b>C</b>"),
        ("a <b title='c", "A <b title='c"),
    ],
)
def test_only_text_changes(document, expected):
    assert translate(document) == expected


def test_the_model_sees_whole_sentences_with_inline_markup_as_placeholders():
    lines = Html("<h1><a href=x><b>Title</b></a></h1><p>Press <b>OK</b> now<br>Thanks").lines
    assert [PLACEHOLDER.sub("_", line) for line in lines] == ["Title", "Press _OK_ now", "Thanks"]


@pytest.mark.parametrize(
    ("order", "expected"),
    [((2, 3, 0, 1), "<i>-</i>-<b>-</b>"), ((1, 0, 2, 3), "<b>-</b>-<i>-</i>"), ((0, 2, 1, 3), "<b>-</b>-<i>-</i>")],
)
def test_elements_may_move_but_never_tangle(order, expected):
    def model(line):
        return "-".join(re.findall("<.*?>", line)[index] for index in order)

    assert translate("<b>a</b> <i>b</i>", model) == expected


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([*"<>/='\" a", "<b>", "</b>", "<p>", "<!--", "-->", "<script>", "<code>", "<img>"])))
def test_a_model_that_copies_changes_nothing_but_escapes(pieces):
    document = "".join(pieces)
    assert translate(document, str.strip).replace("&lt;", "<").replace("&gt;", ">") == document
