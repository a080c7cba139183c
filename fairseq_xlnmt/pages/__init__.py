"""The web pages: Jinja templates that share one style sheet and load nothing from outside."""

import re
from typing import Any

import langcodes
from jinja2 import Environment, PackageLoader, StrictUndefined

from fairseq_xlnmt import __version__

# Traditional Mongolian is set vertically. JavaScript reads this pattern too.
VERTICAL_SCRIPT = r"[\u1820-\u18aa]"


def language_name(language: str) -> str:
    """The English name of a language, given as `parse_language` names it."""
    return "Traditional Mongolian" if language == "mong" else langcodes.Language.get(language).display_name()


def render(page: str, **values: Any) -> str:
    """Values are escaped, unless they are `Markup`."""
    templates = Environment(
        loader=PackageLoader(__name__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.tests["vertical"] = lambda text: re.search(VERTICAL_SCRIPT, text) is not None
    return templates.get_template(f"{page}.html.jinja").render(
        version=__version__, vertical_script=VERTICAL_SCRIPT, **values
    )
