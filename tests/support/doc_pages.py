"""The pages of the documentation, and running the Python examples in them."""

import doctest
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def page_name(page):
    return page.relative_to(ROOT).as_posix()


def python_examples(text):
    return "\n".join(re.findall(r"^```(?:pycon|python)\n(.*?)^```", text, re.M | re.S))


def run_doctests(examples, page):
    test = doctest.DocTestParser().get_doctest(examples, {}, page_name(page), str(page), 0)
    result = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test)
    assert result.attempted > 0
    assert result.failed == 0
