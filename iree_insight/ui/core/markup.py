"""A document as HTML: the whole of it in one offline page, or its header as a static summary."""

import base64
import hashlib
import zlib
from collections.abc import Mapping
from html import escape

from iree_insight.ui.core import bundle
from iree_insight.ui.core.blocks import UNKNOWN, to_json
from iree_insight.ui.core.document import Doc
from iree_insight.ui.core.schema import Block

_PAGE_STYLE = """
:root { color-scheme: light dark; background: light-dark(#f1f3f6, #0e1014); }
body { max-width: 1320px; margin: 0 auto; padding: 16px; font: 13px system-ui, sans-serif; }
footer { margin: 12px 4px; color: light-dark(#5d6878, #9aa4b4); font-size: 12px; }
footer pre { white-space: pre-wrap; }
"""
_PACKED_KINDS = ("switch", "kernel", "ir")
_PACKED_FROM = 30_000
_START = 'ireeInsight.page(document.querySelector("main"), document.getElementById("document"));'


def page(document: Doc) -> str:
    """One page with the views and the data in it. Its policy forbids any network request."""
    hint = summary(document["parts"]["header"], "The charts and tables need JavaScript.")
    return _page(escape(title_of(document)), embedded(_packed(document)), bundle.script(), hint)


def template() -> Mapping[str, object]:
    """The page with slots in it, which js/hosts/offline.ts fills where no Python is left."""
    slots = "@TITLE@", "@DATA@", "@SCRIPT@"
    return {"page": _page(*slots, "This report needs JavaScript."), "slots": slots}


def _page(title: str, data: str, views: str, fallback: str) -> str:
    script = bundle.script() + _START
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'"
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}; img-src data:">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{title} · iree-insight</title>
<style>{_PAGE_STYLE}</style>
</head>
<body>
<main>{fallback}</main>
<footer><details><summary>Made with iree-insight. Licences of the bundled libraries</summary>
<pre>{escape(bundle.notices(), quote=False)}</pre></details></footer>
<script type="application/json" id="document">{data}</script>
<script>{views}{_START}</script>
</body>
</html>
"""


def _packed(document: Doc) -> Mapping[str, object]:
    """Deflates the large blocks that hold a detail for each thing that can be selected.

    They repeat themselves, and would be half of a report's data. js/hosts/page.ts inflates them.
    """

    def pack(block: Block) -> object:
        if block["kind"] not in _PACKED_KINDS or len(text := to_json(block)) < _PACKED_FROM:
            return block
        return {"packed": base64.b64encode(zlib.compress(text.encode())).decode()}

    parts = {id: [*map(pack, blocks)] for id, blocks in document["parts"].items()}
    return {**document, "parts": parts}


def title_of(document: Doc) -> str:
    header = document["parts"]["header"]
    return next((block["text"] for block in header if block["kind"] == "heading"), "Report")


def embedded(data: Mapping[str, object]) -> str:
    """JSON with no "<" in it, so that no text of the user's can end the element that holds it."""
    return to_json(data).replace("<", "\\u003c")


def summary(header: list[Block], hint: str) -> str:
    cell = '<{0} style="text-align: left; vertical-align: top">{1}</{0}>'.format
    parts = []
    for block in header:
        if block["kind"] == "heading":
            parts.append(f"<p><b>{_text(block['text'])}</b> {_text(block['detail'])}</p>")
        elif block["kind"] == "note":
            parts.append(f"<p>{_text(block['text'])}</p>")
        elif block["kind"] == "tiles":
            parts.append("<table>")
            for tile in block["tiles"]:
                value = f'<b title="{escape(tile["exact"])}">{_text(tile["value"] or UNKNOWN)}</b>'
                notes = (f"{note['claim']}. {note['reason']}" for note in tile["notes"])
                rest = "<br>".join(map(_text, [*tile["detail"].splitlines(), *notes]))
                cells = cell("th", _text(tile["label"])) + cell("td", value) + cell("td", rest)
                parts.append(f"<tr>{cells}</tr>")
            parts.append("</table>")
    # The classes keep a notebook from typesetting a name that has dollar signs in it.
    body = "".join(parts) + f"<p><small>{hint}</small></p>"
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def _text(text: str) -> str:
    return escape(text, quote=False)
