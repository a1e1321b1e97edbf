"""The manual's Markdown pages, taken apart into prose and fenced blocks."""

import re
import textwrap
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from programs import ROOT

# ```c title="main.c"
_FENCED = re.compile(
    r'^ *```(?P<language>\w*)(?: title="(?P<title>.+?)")?\n(?P<code>.*?)^ *```$', re.M | re.S
)


@dataclass(frozen=True)
class Block:
    """The `title` is the file to save it as, or the file of the repository that it quotes."""

    page: "Page"
    line: int
    language: str
    title: str | None
    code: str

    def __str__(self) -> str:
        return f"{self.page}:{self.line}"


@dataclass(frozen=True)
class Page:
    path: Path

    @cached_property
    def text(self) -> str:
        return self.path.read_text()

    @cached_property
    def prose(self) -> str:
        prose = _FENCED.sub("", self.text)
        assert not re.search("```|~~~", prose), f"{self} has a fence that the tests cannot read"
        return prose

    @cached_property
    def blocks(self) -> list[Block]:
        return [
            Block(
                self,
                line=self.text.count("\n", 0, match.start()) + 1,
                language=match["language"],
                title=match["title"],
                code=textwrap.dedent(match["code"]),
            )
            for match in _FENCED.finditer(self.text)
        ]

    @cached_property
    def anchors(self) -> set[str]:
        """As GitHub makes them from the headings."""
        headings = re.findall(r"^#+ (.+)", self.prose, re.M)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    @cached_property
    def links(self) -> list[str]:
        """Those within the repository."""
        return [link for link in re.findall(r"\]\((.+?)\)", self.prose) if "://" not in link]

    def __str__(self) -> str:
        return str(self.path.relative_to(ROOT)).removeprefix("docs/")


README = Page(ROOT / "README.md")
PAGES = [README, *map(Page, sorted(ROOT.glob("docs/**/*.md")))]
