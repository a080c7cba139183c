import pytest
from playwright.sync_api import expect
from serving import serving, word_list_translator


@pytest.fixture(scope="module")
def translator(tmp_path_factory):
    return word_list_translator(tmp_path_factory.mktemp("words"))[0]


@pytest.fixture(scope="module")
def url(translator):
    with serving(translator) as url:
        yield url


def test_typing_gives_a_translation_in_which_markup_stays_text(page, url):
    markup = '<img src=x onerror="alert(1)"> </div> <script>alert(2)</script> &amp;'
    page.goto(url)
    page.fill("#text", f"one {markup} two")
    expect(page.locator("#translation")).to_have_text(f"satu {markup} dua")
    expect(page.locator("#alternatives li").first).to_have_text(f"satu {markup} dua!")
    assert page.locator("main img, main script").count() == 0


def test_traditional_mongolian_is_set_vertically_on_either_side(page, url):
    text, translation = page.locator("#text"), page.locator("#translation")
    page.goto(url)
    page.select_option("#target", "mong")
    text.fill("one six")
    expect(translation).to_have_text("ᠨᠢᠭᠡ ᠵᠢᠷᠭᠤᠭ\u180eᠠ")
    expect(translation).to_have_css("writing-mode", "vertical-lr")
    expect(text).to_have_css("writing-mode", "horizontal-tb")
    page.click("#swap")
    expect(translation).to_have_text("one six")
    expect(text).to_have_css("writing-mode", "vertical-lr")
    expect(translation).to_have_css("writing-mode", "horizontal-tb")


def test_the_page_asks_for_the_key_and_does_not_hold_it(page, translator):
    with serving(translator, api_key="kunci") as url:
        page.goto(url)
        assert "kunci" not in page.content()
        page.fill("#text", "one")
        expect(page.get_by_role("alert")).to_contain_text("API key")
        page.fill("#key", "kunci")
        expect(page.locator("#translation")).to_have_text("satu")
        expect(page.locator("#error")).to_be_empty()
    page.fill("#text", "two")
    expect(page.get_by_role("alert")).to_contain_text("did not answer")
    expect(page.locator("#translation")).to_be_empty()
