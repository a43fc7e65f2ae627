"""The manual's Markdown, as blocks, code spans, links and anchors.

Every `sh` and `python` block is an example, and runs. A comment, which readers do not see, says otherwise of the block
that follows it:

    <!-- not run: REASON -->    it cannot run here
    <!-- file: NAME -->         the reader saves it under that name
    <!-- output -->             the block before printed this, where `...` stands for anything

`<!-- given: net -->` stands alone, and sets up the cluster and the order that `docs/cli.md` says are given. A comment
that opens with `<!-- unseen` holds blocks of its own, which run in their turn. They stage whatever else the prose takes
as given, or check what it claims.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
_MARKDOWN = MarkdownIt().enable("table")
_MARK = re.compile(r"<!-- (not run|file|output)(?:: (.+))? -->")
_GIVEN = "<!-- given: net -->"
_UNSEEN = "<!-- unseen"


@dataclass(frozen=True)
class Block:
    line: int
    """Of its opening fence."""
    language: str
    text: str
    mark: str | None
    detail: str | None


def blocks_in(markdown, first_line=1):
    mark = detail = None
    for token in _MARKDOWN.parse(markdown):
        if token.type == "fence":
            yield Block(first_line + token.map[0], token.info, token.content, mark, detail)
        mark = detail = None
        if token.type == "html_block" and token.content.startswith(_UNSEEN):
            yield from blocks_in(token.content.removeprefix(_UNSEEN), first_line + token.map[0])
        elif token.type == "html_block" and token.content.strip() == _GIVEN:
            yield Block(first_line + token.map[0], "text", "", "given", None)
        elif token.type == "html_block":
            found = _MARK.fullmatch(token.content.strip())
            assert found, f"line {first_line + token.map[0]}: this is not a mark: {token.content}"
            mark, detail = found.groups()


class Page:
    def __init__(self, path):
        self.path = path
        self.text = path.read_text()

    def __str__(self):
        return str(self.path.relative_to(ROOT))

    @cached_property
    def blocks(self):
        return list(blocks_in(self.text))

    @cached_property
    def _tokens(self):
        return _MARKDOWN.parse(self.text)

    def _inline(self, *types):
        return [child for token in self._tokens for child in token.children or () if child.type in types]

    @property
    def spans(self):
        return [span.content for span in self._inline("code_inline")]

    @property
    def links(self):
        return [link.attrGet("href") or link.attrGet("src") for link in self._inline("link_open", "image")]

    @property
    def anchors(self):
        """As GitHub makes them from the headings."""
        titles = [self._tokens[at + 1].content for at, token in enumerate(self._tokens) if token.type == "heading_open"]
        return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


README = Page(ROOT / "README.md")
PAGES = [README, *map(Page, sorted((ROOT / "docs").rglob("*.md")))]
