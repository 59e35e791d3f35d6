"""MkDocs hooks. The site has the repository's layout, so that one set of links works there and on a git host."""

import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File, Files, InclusionLevel

ROOT = Path(__file__).parents[1]
LINK = re.compile(r"\]\((?!\w+:)([^)#]+)")
REFERENCE_ENTRY = re.compile(r"^- \[`([\w.]+)`\]\(\S+\.py\).*$", re.MULTILINE)


def with_docstrings(text, path):
    """On a git host, an entry of the reference links to its source. On the site, it is its docstring."""
    return REFERENCE_ENTRY.sub(r"\n::: \1\n", text) if path == "docs/reference.md" else text


def on_files(files, config):
    """Moves the pages under docs/, and adds the pages at the root and whatever a page links to."""

    def from_root(path):
        inclusion = InclusionLevel.INCLUDED if path.startswith("docs/") else InclusionLevel.NOT_IN_NAV
        return File(path, str(ROOT), config.site_dir, config.use_directory_urls, inclusion=inclusion)

    own = [file for file in files if file.src_dir == config.docs_dir]
    paths = [*(f"docs/{file.src_uri}" for file in own), *(path.name for path in ROOT.glob("*.md"))]
    for page in paths:  # the list grows
        if page.endswith(".md"):
            links = LINK.findall(with_docstrings((ROOT / page).read_text(encoding="utf-8"), page))
            targets = {posixpath.normpath(posixpath.join(posixpath.dirname(page), link)) for link in links}
            paths += sorted(target for target in targets.difference(paths) if (ROOT / target).is_file())
    return Files([*(file for file in files if file not in own), *map(from_root, paths)])


def on_page_markdown(markdown, page, **_):
    return with_docstrings(markdown, page.file.src_uri)
