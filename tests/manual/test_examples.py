"""Each page's examples, run as they are written."""

import pytest

from tests.manual.pages import PAGES, blocks_in
from tests.manual.reader import compile_python, new_reader

RUN = ("sh", "python")
ONLY_SHOWN = ("text", "toml", "yaml", "csv", "json")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(b.language in RUN and b.mark is None for b in page.blocks)], ids=str
)
def test_a_reader_can_follow(page, tmp_path, request):
    if any("$WAYSEAL_TEST_DATA" in block.text for block in page.blocks):
        request.getfixturevalue("data")
    with new_reader(tmp_path) as reader:
        reader.follow(page.blocks, str(page.path))


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_no_example_escapes_unmarked(page):
    for block in page.blocks:
        assert block.language in RUN + ONLY_SHOWN, f"line {block.line} needs one of these languages"
        assert block.mark != "not run" or block.detail, f"line {block.line} needs a reason"
        if block.language == "python":
            compile_python(block, str(page.path))


@pytest.mark.parametrize(
    ("markdown", "complaint"),
    [
        ("```sh\nfalse\ntrue\n```", "page:1 failed"),
        ("```sh\nfalse | cat\n```", "page:1 failed"),
        ("```sh\necho $NEVER_SET\n```", "page:1 failed"),
        ("<!-- unseen\n```sh\nfalse\n```\n-->", "page:2 failed"),
        ("```sh\necho one\n```\n<!-- output -->\n```text\ntwo\n```", "printed\none"),
        ("```sh\nexport A=b\n```\n```python\nimport os\nassert not os.environ['A'], 'seen'\n```", "seen"),
        ("```python\nimport asyncio\nassert await asyncio.sleep(0), 'awaited'\n```", "awaited"),
        ("<!-- not run -->\n\nProse.\n\n```sh\nfalse\n```", "page:5 failed"),
        ("<!-- skip -->\n```sh\ntrue\n```", "not a mark"),
    ],
)
def test_a_broken_example_is_caught(markdown, complaint, tmp_path):
    with new_reader(tmp_path) as reader, pytest.raises(AssertionError, match=complaint):
        reader.follow(blocks_in(markdown), "page")
