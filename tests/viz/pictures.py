"""Reading a rendered drawing back, so that tests check what a reader would see."""

import json
import re
from xml.etree import ElementTree

SVG = "{http://www.w3.org/2000/svg}"


def data_of(page):
    """What a page's script is given."""
    return json.loads(re.search(r'application/json">(.*?)</script>', page, re.DOTALL)[1])


def _groups(drawing, kind):
    root = ElementTree.fromstring(drawing._repr_svg_())
    return [group for group in root.iter(f"{SVG}g") if group.get("class") == kind]


def words(element):
    """The lines of text in an SVG element. Graphviz writes a run of spaces with no-break spaces."""
    return [(text.text or "").replace("\xa0", " ").strip(" ") for text in element.iter(f"{SVG}text")]


def boxes(drawing):
    """Each node's lines of text, by its first line."""
    return {words(group)[0]: words(group)[1:] for group in _groups(drawing, "node")}


def nodes(drawing):
    """Each node's SVG group, by its name in the DOT text."""
    return {group.find(f"{SVG}title").text: group for group in _groups(drawing, "node")}


def box(drawing, title):
    return next(group for group in nodes(drawing).values() if words(group)[0] == title)


def edges(drawing):
    """(the tail's first line, the head's first line, the SVG group) for each edge."""
    titles = {name: words(group)[0] for name, group in nodes(drawing).items()}
    return [
        (*(titles[end] for end in group.find(f"{SVG}title").text.split("->")), group)
        for group in _groups(drawing, "edge")
    ]


def arrows(drawing):
    """(tail, head, caption) for each edge."""
    return sorted((tail, head, "".join(words(group))) for tail, head, group in edges(drawing))


def frames(drawing):
    return sorted(words(group)[0] for group in _groups(drawing, "cluster"))


def gradient_fill(drawing, title):
    """The red, green and blue behind a box's gradient."""
    cell = next(g for g in box(drawing, title).iter(f"{SVG}g") if g.get("id", "").endswith("-grad"))
    return tuple(bytes.fromhex(next(cell.iter(f"{SVG}polygon")).get("fill")[1:]))
