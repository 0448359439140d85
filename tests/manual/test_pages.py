"""The generated pages are fresh, and every page's links and commands exist."""

import re
import shlex
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import typer
from markdown_it import MarkdownIt

from docs import generate
from somwatch.cli.main import build_app

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def links_of(page):
    inline = [child for token in tokens_of(page) for child in token.children or ()]
    addresses = [urlsplit(t.attrs.get("href") or t.attrs.get("src") or "") for t in inline]
    return [
        ((page.parent / address.path).resolve() if address.path else page, address.fragment)
        for address in addresses
        if any(address) and not address.scheme
    ]


def anchors_of(page):
    tokens = tokens_of(page)
    headings = [tokens[at + 1] for at, token in enumerate(tokens) if token.type == "heading_open"]
    return {generate.anchor(heading.content) for heading in headings}


def test_the_reference_is_fresh():
    written = {path: path.read_text(encoding="utf-8") for path in generate.FOLDER.iterdir()}
    assert written == generate.pages(), "run `make docs`"


@every_page
def test_links_resolve(page):
    for target, anchor in links_of(page):
        assert target.exists()
        assert not anchor or anchor in anchors_of(target), target


def test_the_readme_lists_every_page():
    listed = {target for target, _ in links_of(ROOT / "README.md")}
    assert set(PAGES) - listed == {ROOT / "README.md"}


def test_commands_that_are_shown_have_those_flags():
    commands = typer.main.get_command(build_app()).commands
    shown = [
        shlex.split(line, comments=True)
        for page in PAGES
        for token in tokens_of(page)
        if token.info == "sh"
        for line in re.findall(r"^somwatch (.*)", token.content.replace("\\\n", ""), re.M)
    ]
    assert shown
    for name, *words in shown:
        flags = {flag for p in commands[name].params for flag in p.opts + p.secondary_opts}
        assert {word for word in words if re.match(r"--?[a-z]", word)} <= flags, name
