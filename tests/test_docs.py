"""The Python examples in the README and the docs, and the site that `make docs` builds."""

import pkgutil
import re
import subprocess
import sys
from importlib import import_module
from types import ModuleType

import numpy as np
import pytest
from doc_pages import PAGES, ROOT, page_name, python_examples, run_doctests

import ogive.compat
from ogive.core.dtypes import FLOAT32
from ogive.kernels.coding import key_dtype

WITH_EXAMPLES = [page for page in PAGES if python_examples(page.read_text("utf-8"))]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=page_name)
def test_python_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_doctests(python_examples(page.read_text("utf-8")), page)


def test_the_example_kernel(tmp_path, monkeypatch):
    """The compiler reads a kernel's source from its file, so this example cannot be a doctest."""
    (source,) = re.findall(r"```py\n(.*?)```", (ROOT / "docs/kernels.md").read_text("utf-8"), re.S)
    (tmp_path / "example_kernel.py").write_text(source, "utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    count_below = import_module("example_kernel").count_below
    keys = np.arange(100, dtype=key_dtype(FLOAT32))
    assert count_below[FLOAT32](keys, 7) == 7
    assert count_below[FLOAT32](keys, 99) == 99


def test_the_readme_links_to_pages_that_exist():
    targets = re.findall(r'(?:\]\(|src=")([^)#"]+)', (ROOT / "README.md").read_text("utf-8"))
    assert targets
    assert [target for target in targets if not (ROOT / target).exists()] == []


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    pytest.importorskip("mkdocstrings")
    folder = tmp_path_factory.mktemp("site")
    # The build makes many objects and little garbage, so collecting only slows it.
    program = "import gc, runpy; gc.disable(); runpy.run_module('mkdocs', run_name='__main__')"
    command = [sys.executable, "-c", program, "build", "--strict", "--site-dir", folder]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    return folder


def public_names(module):
    for name in module.__all__:
        if isinstance(value := getattr(module, name), ModuleType):
            yield from public_names(value)
        else:
            yield f"{module.__name__}.{name}"


def test_the_reference_has_every_public_name_and_no_private_one(site):
    modules = ["ogive", "ogive.torch", "ogive.ignite", "ogive.compat.dali.plugin.pytorch"]
    modules += [x.name for x in pkgutil.iter_modules(ogive.compat.__path__, "ogive.compat.")]
    public = {name for module in modules for name in public_names(import_module(module))}
    html = "".join(page.read_text("utf-8") for page in site.glob("api/*.html"))
    documented = set(re.findall(r'<h\d id="(ogive\.[\w.]+)"', html))
    assert {"ogive.summarize", "ogive.fn.math.sqrt", "ogive.compat.paddle.median"} <= public
    assert public - documented == set()
    assert [name for name in documented if re.search(r"\._(?!_)", name)] == []
    assert {name.split(".")[1] for name in documented} == {name.split(".")[1] for name in public}
    assert re.findall(r'class="n">(_[A-Za-z]\w*)', html) == [], "a signature has a private name"
    assert "<blockquote>" not in html, "a doctest is shown as a quotation"


def test_the_site_fetches_nothing_from_other_hosts(site):
    # The theme would fetch a script to draw a Mermaid diagram.
    fetched = r'<(?:script|link|img)[^>]*"(?:https?:)?//[^>]*|class="mermaid"'
    pages = list(site.rglob("*.html"))
    assert pages
    assert [x for page in pages for x in re.findall(fetched, page.read_text("utf-8"))] == []
