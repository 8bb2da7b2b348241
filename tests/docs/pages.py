"""The manual's pages and their fenced blocks."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    page: Path
    line: int
    language: str
    text: str

    def is_for_torchrun(self):
        return self.page.name.startswith("pytorch") or "init_process_group" in self.text

    def __str__(self):
        return f"{self.page.relative_to(ROOT)}:{self.line}"


def blocks(*languages):
    """Those in these languages, or all."""
    return [
        Block(page, found.string.count("\n", 0, found.start()) + 1, found[1], found[2])
        for page in PAGES
        for found in FENCE.finditer(page.read_text())
        if found[1] in languages or not languages
    ]
