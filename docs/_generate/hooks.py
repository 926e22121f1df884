"""MkDocs hooks. A page links to `examples/` as it lies in the repository, and the site gets a copy of each file."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

EXAMPLES = Path(__file__).parents[2] / "examples"
_LANGUAGES = {".py": "python", ".yaml": "yaml"}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Code gets a page, since a browser would only download it."""
    for path in sorted(EXAMPLES.glob("*.*")):
        name = f"examples/{path.name}"
        text = path.read_text("utf-8")
        if path.suffix in _LANGUAGES:
            page = f"# {name}\n\n```{_LANGUAGES[path.suffix]}\n{text}```\n"
            files.append(File.generated(config, f"{name}.md", content=page, inclusion=InclusionLevel.NOT_IN_NAV))
        else:
            files.append(File.generated(config, name, content=text))
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    def in_site(link: re.Match[str]) -> str:
        return f"](../examples/{link[1]}{'.md' * (Path(link[1]).suffix in _LANGUAGES)})"

    return re.sub(r"\]\(\.\./\.\./examples/([^)]+)\)", in_site, markdown)
