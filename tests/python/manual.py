"""Reads the manual's blocks of code. docs/development.md says what the marks on a block's first line mean."""

import dataclasses
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
FENCED = re.compile(r"^```([^\n]*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


@dataclasses.dataclass
class Block:
    language: str
    text: str
    line: int
    file: str | None = None
    needs: str | None = None
    # What the block after it says that it prints, or fails with.
    output: str | None = None
    error: str | None = None


def blocks(page):
    text, found = PAGES[page].read_text(), []
    for match in FENCED.finditer(text):
        language, *marks = match[1].split() or [""]
        if language in {"output", "error"}:
            setattr(found[-1], language, match[2])
        else:
            line = text.count("\n", 0, match.start()) + 1
            found.append(Block(language, match[2], line, **dict(mark.split("=") for mark in marks)))
    return found


def code(page, start):
    """The text of the one block that starts so."""
    (text,) = (block.text for block in blocks(page) if block.text.startswith(start))
    return text


def prose(page):
    return FENCED.sub("", PAGES[page].read_text())
