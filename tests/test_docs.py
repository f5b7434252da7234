"""Every docstring example, code block and notebook runs."""

import doctest
import importlib
import pkgutil
import re
from pathlib import Path

import jax
import numpy as np
import pytest
from support import quickly_compiled

import grads
import jaxops
from jaxops import registry

pytestmark = quickly_compiled

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_docstring_examples():
    names = {"np": np, "jnp": jax.numpy, "jax": jax, "jaxops": jaxops}
    results = [
        doctest.testmod(importlib.import_module(module.name), extraglobs=names)
        for package in (jaxops, grads)
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    ]
    assert sum(result.attempted for result in results) >= len(registry.OPS)
    assert not any(result.failed for result in results)


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.S | re.M))


@pytest.mark.parametrize("page", list(filter(code_of, PAGES)), ids=lambda page: page.name)
def test_code_blocks(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile(code_of(page), page.name, "exec"), {"__name__": __name__})


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_the_dtype_table_is_current():
    assert registry.dtype_table() in (ROOT / "docs/ops.md").read_text()


@pytest.mark.notebook
@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.name)
def test_notebooks(path):
    import nbclient
    import nbformat

    # A cell that raises, as the notebooks' own assertions do, fails the test.
    nbclient.execute(nbformat.read(path, 4), cwd=path.parent, timeout=900)
