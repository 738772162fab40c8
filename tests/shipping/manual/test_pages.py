"""The code in the manual is taken from files that other tests run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
FENCE = re.compile(r"(?:<!-- file: (\S+) -->\n)?^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def lines_of(code):
    return "\n".join(line.strip() for line in code.strip().splitlines())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_is_an_excerpt_of_a_tested_file(page):
    for path, language, code in FENCE.findall(page.read_text()):
        if path:
            assert lines_of(code) in lines_of((ROOT / path).read_text()), f"{path} lacks:\n{code}"
        else:
            assert language not in ("c", "cpp", "python", "cmake"), f"no file is named for:\n{code}"


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page",
    [*PAGES, ROOT / "CHANGELOG.md", *sorted(ROOT.glob("examples/**/README.md"))],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", FENCE.sub("", page.read_text()))
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in anchors_of(path), f"{target}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    paths = [page.relative_to(ROOT).as_posix() for page in PAGES[1:]]
    assert [path for path in paths if f"({path})" not in readme] == []


INTERNAL = re.compile(
    r"OPWRIGHT_BEGIN_DETAIL.*?OPWRIGHT_END_DETAIL|namespace detail\b.*?// namespace detail",
    re.DOTALL,
)
DOCUMENTED = re.compile(
    r"^ *///.*\n(?: *(?://|template|requires|#if).*\n)*([^(;={:]*(?:::[^(;={:]*)*)", re.MULTILINE
)


def public_names():
    """Those with a doc comment outside `detail`, and the builder's methods."""
    for header in (ROOT / "include").rglob("*.hpp"):
        text = re.sub(r"__attribute__\S+", "", header.read_text())
        if header.name != "definition.hpp":
            text = INTERNAL.sub("", text)
        for declaration in DOCUMENTED.findall(text):
            if "operator" not in declaration:
                yield re.findall(r"\w+", declaration.partition("\n#")[0].partition("__host")[0])[-1]


def test_the_reference_lists_every_public_name():
    quoted = " ".join(re.findall(r"`([^`]*)`", (ROOT / "docs/reference/names.md").read_text()))
    names = set(public_names())
    assert {"OPWRIGHT_KERNEL", "backward", "Context", "find_op"} <= names
    internal = {"Definition", "Owners", "for_each_formula", "remember", "matched", "Format"}
    internal |= {"Definer", "with_body", "for_each_condition"}
    internal |= {name for name in names if name.startswith("OPWRIGHT_DETAIL")}
    assert names - internal - set(re.findall(r"\w+", quoted)) == set()
