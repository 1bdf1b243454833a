"""The page's templates, and its styles and script."""

import hashlib
from importlib.resources import files

import jinja2
from aiohttp import web

from afterwit.learning.report import QUICKLY_COMPARED
from afterwit.web import charts, wording
from afterwit.web.pages.visit import PAGE_SIZE, address

_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_STATIC = {file.name: file.read_bytes() for file in (files("afterwit.web") / "static").iterdir()}
# An address changes with its file, so a browser may keep what it has fetched.
_ADDRESSES = {
    name: address("static", name, v=hashlib.sha256(body).hexdigest()[:8]) for name, body in _STATIC.items()
}

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("afterwit.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= wording.FILTERS
TEMPLATES.globals |= {"address": address, "static": _ADDRESSES.get, "charts": charts, "page_size": PAGE_SIZE}
TEMPLATES.globals["most_compared"] = QUICKLY_COMPARED
# Compiling the first page would take as long as making it.
for _name in "base.html", "parts.html", "overview.html":
    TEMPLATES.get_template(_name)


async def static_file(request: web.Request) -> web.Response:
    name = request.match_info["name"]
    if name not in _STATIC:
        raise web.HTTPNotFound
    return web.Response(
        body=_STATIC[name],
        content_type=_TYPES.get(name.rpartition(".")[2], "text/plain"),
        charset="utf-8",
        headers={"Cache-Control": "max-age=86400"},
    )
