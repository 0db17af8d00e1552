"""One HTML file that holds all that it shows, and that a browser keeps off the network."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from importlib.resources import files
from typing import Any

import pydantic_core
from markupsafe import Markup

TEMPLATE = Markup("""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>{style}</style>
</head>
<body>
{body}
<script type="application/json" id="data">{data}</script>
<script type="module">{script}</script>
</body>
</html>
""")
PRELUDE = 'const data = JSON.parse(document.getElementById("data").textContent);\n'


def page(title: str, body: Markup, data: Any = None, script: str = "", style: str = "", live: bool = False) -> bytes:
    """The page as UTF-8.

    `title` and the strings in `data` may be anyone's text. So may what `Markup.format` puts into `body`.
    `script` and `style` are our own code. The script is the only one that can run, and finds the constant `data`,
    in which NaN and the infinities are null. A `live` page may talk to the server that it came from.
    """
    script = PRELUDE + script
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    rules = ["default-src 'none'", "base-uri 'none'", "form-action 'none'", "img-src data: blob:"]
    rules += ["style-src 'unsafe-inline'", f"script-src 'sha256-{digest}'"] + (["connect-src 'self'"] if live else [])
    return TEMPLATE.format(
        policy="; ".join(rules),
        title=title,
        style=Markup(asset("wayside.reports", "page.css") + style),
        body=body,
        data=Markup(pydantic_core.to_json(data, inf_nan_mode="null").decode().replace("<", "\\u003c")),
        script=Markup(script),
    ).encode(errors="replace")


def html_table(header: Sequence[str], rows: Iterable[Sequence[str]], caption: str = "") -> Markup:
    def line(tag: str, cells: Sequence[str]) -> Markup:
        return Markup("<tr>{}</tr>\n").format(Markup().join(Markup("<{0}>{1}</{0}>").format(tag, own) for own in cells))

    frame = Markup('<div class="wide"><table>{}\n<thead>{}</thead>\n<tbody>{}</tbody></table></div>')
    title = caption and Markup("<caption>{}</caption>").format(caption)
    return frame.format(title, line("th", header), Markup().join(line("td", row) for row in rows))


def asset(package: str, name: str) -> str:
    """A style sheet or a script of this package."""
    return (files(package) / name).read_text(encoding="utf-8")
