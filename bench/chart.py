"""Draws Tenon's speed over each peer's as SVG: bars from a line at 1x, on a logarithmic scale."""

import itertools
import math
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from xml.sax.saxutils import escape

from bench.record import Record

TITLE = "Tenon's speed over each peer's. Right of the line at 1x it is faster; left of it, slower."
# The background is the page's, so each of these is as far from white as from black.
INK = "#777777"
COLOURS = ("#3b82d6", "#d9822b", "#2f9e78", "#a56bd1", "#d4587a", "#8f8f3d")
TICK_ROOM = 34

# In pixels. A viewer chooses the font, so `LETTER` is a generous width.
MARGIN, LINE, BAR, GAP, LETTER = 12, 17, 10, 5, 6.6
PLOT_WIDTH, VALUE_WIDTH = 210, 40
TALLEST_COLUMN = 520


@dataclass(frozen=True)
class Bar:
    """One ratio, whether the checks of its part passed, and the run that it is from."""

    speed: float
    passed: bool
    record: Record


@dataclass(frozen=True)
class Section:
    """A part's bars, by case and then by peer."""

    part: str
    heading: str
    rows: Mapping[str, Mapping[str, Bar]]

    def bars(self) -> list[tuple[str, Bar]]:
        """Each bar, after its peer."""
        return [item for row in self.rows.values() for item in row.items()]

    def height(self) -> int:
        """With its heading."""
        return LINE + GAP + len(self.bars()) * BAR + len(self.rows) * GAP


@dataclass(frozen=True)
class Scale:
    """The range of speeds, and the x at which it starts."""

    least: float
    most: float
    left: float

    def x(self, speed: float) -> float:
        """Half the speed is as far left of 1x as twice the speed is right of it."""
        return self.left + PLOT_WIDTH * math.log(speed / self.least) / math.log(self.most / self.least)

    def ticks(self) -> list[float]:
        """The powers of two in the range, or as many of them as have room."""
        step = math.ceil(TICK_ROOM / (self.x(2) - self.x(1)))
        powers = range(math.ceil(math.log2(self.least)), math.floor(math.log2(self.most)) + 1)
        return [2.0**power for power in powers if power % step == 0]


def sections_of(records: Sequence[Record], headings: Mapping[str, str]) -> list[Section]:
    """Those of the parts in `headings` that have ratios. A later record's row replaces an earlier one's."""
    sections = []
    for part, heading in headings.items():
        rows: dict[str, dict[str, Bar]] = {}
        for record in records:
            if outcome := record.outcomes.get(part):
                rows |= {ratio.case: {} for ratio in outcome.ratios}
                for ratio in outcome.ratios:
                    rows[ratio.case][ratio.peer] = Bar(ratio.speed, outcome.passed, record)
        if rows:
            sections.append(Section(part, heading, rows))
    return sections


def height_of(column: Iterable[Section]) -> int:
    """That of the sections, one under another."""
    return sum(section.height() for section in column)


def columns_of(sections: Sequence[Section]) -> Sequence[Sequence[Section]]:
    """One column, or two that are as even as can be if one would be tall."""
    if len(sections) == 1 or height_of(sections) <= TALLEST_COLUMN:
        return [sections]
    splits = [(sections[:count], sections[count:]) for count in range(1, len(sections))]
    return min(splits, key=lambda split: max(map(height_of, split)))


def caption_of(sections: Sequence[Section]) -> list[str]:
    """The machine and the releases behind the bars. Where those differ, each is followed by its parts."""
    machines: dict[str, dict[str, None]] = {}
    releases: dict[str, None] = {}
    for section in sections:
        for peer, bar in section.bars():
            machine = bar.record.machine
            threads = f"{machine.threads} thread{'' if machine.threads == 1 else 's'}"
            machines.setdefault(f"{machine.processor}, {threads}", {})[section.heading] = None
            releases |= {bar.record.releases.get(name, name): None for name in ("Tenon", peer)}
    places = [f"{place} ({'; '.join(parts)})" for place, parts in machines.items()] if len(machines) > 1 else machines
    return [*(f"{place}." for place in places), f"{', '.join(releases)}."]


def plain(words: str) -> str:
    """The words as XML's text, without the characters that it cannot hold."""
    return escape(re.sub("[\0-\x1f\ud800-\udfff\ufffe\uffff]", " ", words))


def text(x: float, y: float, words: str, style: str = "") -> str:
    """Words whose baseline is at `y`."""
    return f'<text x="{x:.1f}" y="{y:.1f}"{" " if style else ""}{style}>{plain(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    """A filled rectangle."""
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{colour}"/>'


def draw_bar(speed: float, scale: Scale, y: float, colour: str) -> Iterator[str]:
    """A bar, with its figure beyond its end."""
    start, end = sorted([scale.x(1), scale.x(speed)])
    yield box(start, y, end - start, BAR - 1, colour)
    x, anchor = (end + 3, "start") if speed >= 1 else (start - 3, "end")
    yield text(x, y + BAR - 2, f"{speed:.2f}", f'font-size="10" text-anchor="{anchor}"')


def draw_column(
    sections: Sequence[Section], left: float, top: float, scale: Scale, colours: Mapping[str, str]
) -> Iterator[str]:
    """The sections, over their axis."""
    y = top
    for section in sections:
        warning = "" if all(bar.passed for _, bar in section.bars()) else " (a check FAILED)"
        yield text(left, y + LINE - 2, section.heading + warning, 'font-weight="bold"')
        start, y = y + LINE + GAP / 2, y + LINE + GAP
        for case, row in section.rows.items():
            yield text(left, y + len(row) * BAR / 2 + 3.5, case)
            for peer, bar in row.items():
                yield from draw_bar(bar.speed, scale, y, colours[peer])
                y += BAR
            yield f'<path d="M{left:.1f} {y + GAP // 2}H{scale.x(scale.most):.1f}" stroke="{INK}" opacity="0.12"/>'
            y += GAP
        for tick in scale.ticks():
            opacity = 1 if tick == 1 else 0.2
            yield f'<path d="M{scale.x(tick):.1f} {start}V{y}" stroke="{INK}" opacity="{opacity}"/>'
    for tick in scale.ticks():
        yield text(scale.x(tick), y + LINE - 4, f"{tick:g}x", 'text-anchor="middle"')


def draw_legend(colours: Mapping[str, str], y: float) -> Iterator[str]:
    """Each peer's colour."""
    x = float(MARGIN)
    for peer, colour in colours.items():
        yield box(x, y - BAR + 1, BAR, BAR - 1, colour)
        yield text(x + BAR + GAP, y, peer)
        x += legend_width(peer)


def legend_width(peer: str) -> float:
    """The room for a peer in the legend."""
    return BAR + GAP + LETTER * len(peer) + 2 * MARGIN


def draw(records: Sequence[Record], headings: Mapping[str, str]) -> str:
    """The chart of the parts in `headings`. It is a `ValueError` if none of them has a ratio."""
    sections = sections_of(records, headings)
    if not sections:
        raise ValueError(f"there is nothing to chart, which takes ratios from one of {', '.join(headings)}")
    bars = [item for section in sections for item in section.bars()]
    colours = dict(zip(dict.fromkeys(peer for peer, _ in bars), itertools.cycle(COLOURS)))
    least, most = min(0.5, *(bar.speed for _, bar in bars)), max(2.0, *(bar.speed for _, bar in bars))
    label_width = LETTER * max(len(case) for section in sections for case in section.rows) + VALUE_WIDTH
    column_width = label_width + PLOT_WIDTH + VALUE_WIDTH + MARGIN
    columns = columns_of(sections)
    inner_width = max(len(columns) * column_width, LETTER * len(TITLE), sum(map(legend_width, colours)))

    top = MARGIN + 2 * LINE + GAP
    shapes = [text(MARGIN, MARGIN + LINE - 5, TITLE), *draw_legend(colours, MARGIN + 2 * LINE - 3)]
    for number, column in enumerate(columns):
        left = MARGIN + number * column_width
        shapes += draw_column(column, left, top, Scale(least, most, left + label_width), colours)
    y = top + max(map(height_of, columns)) + LINE + GAP
    for sentence in caption_of(sections):
        for line in textwrap.wrap(sentence, int(inner_width / LETTER), break_on_hyphens=False):
            y += LINE
            shapes.append(text(MARGIN, y, line))

    width, height = math.ceil(inner_width) + 2 * MARGIN, y + MARGIN
    size = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    style = f'font-family="Helvetica, Arial, sans-serif" font-size="12" fill="{INK}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" role="img" {size} {style}>'
    return "\n".join([head, f"<title>{plain(TITLE)}</title>", *shapes, "</svg>\n"])
