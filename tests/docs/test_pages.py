"""The manual says what the tests run. CONTRIBUTING.md describes each kind of block."""

import json
import re
import subprocess
import textwrap

import pytest
from pages import FENCE, PAGES, ROOT, blocks

MARKED = re.compile(r"(?://|#) \[doc\]\n(.*?)^ *(?://|#) \[/doc\]$", re.MULTILINE | re.DOTALL)
OUTPUT = re.compile(r'R"doc\(\n(.*?)\)doc"', re.DOTALL)
FROM_TESTS = ("cpp", "c", "cmake", "output")


def each(items, name):
    assert items
    return pytest.mark.parametrize(name, items, ids=lambda item: getattr(item, "name", str(item)))


@pytest.fixture(scope="module")
def regions():
    """The language and text of each marked part of a test, and the file that it is in."""
    found = {}
    for language, pattern in {"cpp": "*.cpp", "c": "*.c", "cmake": "CMakeLists.txt"}.items():
        for path in (ROOT / "tests").rglob(pattern):
            source = path.read_text()
            found |= {(language, textwrap.dedent(text)): path for text in MARKED.findall(source)}
            found |= {("output", text): path for text in OUTPUT.findall(source)}
    return found


def run(command, **options):
    return subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )


def prose_of(page):
    return FENCE.sub("", page.read_text())


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_block_is_of_a_known_kind():
    known = {*FROM_TESTS, "python", "console", "dtpack", "sh", ""}
    assert [str(block) for block in blocks() if block.language not in known] == []


@each(blocks(*FROM_TESTS), "block")
def test_a_block_is_a_marked_part_of_a_test(block, regions):
    assert (block.language, block.text) in list(regions)


def test_every_marked_part_is_in_the_manual(regions):
    shown = {(block.language, block.text) for block in blocks()}
    assert [(path.name, key[1]) for key, path in regions.items() if key not in shown] == []


@each(blocks("console"), "block")
def test_a_command_prints_what_is_shown(block):
    commands = re.findall(r"^\$ (.*)", block.text, re.MULTILINE)
    assert block.text == "".join(f"$ {line}\n{run(line, shell=True).stdout}" for line in commands)


@each(blocks("dtpack"), "block")
def test_a_text_form_is_read(block):
    for text in block.text.split("\n\n"):
        result = run(["dtpack", "describe", "-"], input=text)
        assert result.returncode == 0, result.stdout


def test_the_bounds_that_porters_are_told():
    table = (ROOT / "docs/types.md").read_text()
    rows = re.findall(r"^\|[^|]*\| `(.*)` \| (?:lb (-?\d+), )?extent (\d+)", table, re.MULTILINE)
    assert rows
    for text, lb, extent in rows:
        described = json.loads(run(["dtpack", "describe", "--json", text]).stdout)
        assert (described["lb"], described["extent"]) == (int(lb or 0), int(extent)), text


@each(PAGES, "page")
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors_of(target), f"{file}#{anchor}"


@each(PAGES, "page")
def test_the_files_that_it_names_exist(page):
    folders = r"(?<![\w/.-])(?:\.ci|scripts|src|tests|examples|cmake|include|kernels)"
    named = re.findall(rf"{folders}/[\w/.-]*\w", page.read_text())
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_the_readme_leads_to_every_page():
    readme = ROOT / "README.md"
    links = re.findall(r"\]\(([^)#]*)", readme.read_text())
    assert {ROOT / link for link in links} >= set(PAGES) - {readme}
