"""The manual's links, anchors and paths lead somewhere. Links to other sites are not followed."""

import re
from urllib.parse import urlsplit

import pytest

from tests.manual.pages import PAGES, README, ROOT, Page


def targets(page):
    for link in map(urlsplit, page.links):
        if not link.scheme:
            yield (page.path.parent / link.path).resolve() if link.path else page.path, link.fragment


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_links_lead_somewhere(page):
    for path, anchor in targets(page):
        assert path.exists()
        assert not anchor or anchor in Page(path).anchors, path.name


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_paths_into_the_checkout_exist(page):
    paths = [span for span in page.spans if re.fullmatch(r"(tests|examples|docs|\w+/wayseal\w*)/[\w./-]*", span)]
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_readme_lists_every_page():
    listed = {path for path, _ in targets(README)}
    assert [str(page) for page in PAGES if page is not README and page.path not in listed] == []
