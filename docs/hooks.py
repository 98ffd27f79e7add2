"""What the site needs beyond its plugins, so that the same pages also read well on a git host."""

from pathlib import Path
from typing import Any

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parents[1]
OUTSIDE_DOCS = ("CHANGELOG.md", "notebooks/*.ipynb")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Adds the files that pages link to outside docs/."""
    for path in (path for pattern in OUTSIDE_DOCS for path in sorted(ROOT.glob(pattern))):
        name = path.relative_to(ROOT).as_posix()
        files.append(File.generated(config, name, abs_src_path=str(path)))
    return files


def on_page_markdown(markdown: str, page: Page, **_: Any) -> str:
    """Those files lie at the root of the site, which is one level below the repository's."""
    to_site = "../" * page.file.src_uri.count("/")
    return markdown.replace(f"]({to_site}../", f"]({to_site}")


class FencedExamples(griffe.Extension):
    """An `Example:` section is bare code, which reads well in `help()`. Markdown needs a fence."""

    def on_object(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring and "Example:" in obj.docstring.value:
            for section in obj.docstring.parsed:
                if section.title == "Example":
                    section.value.contents = f"```python\n{section.value.contents}\n```"
