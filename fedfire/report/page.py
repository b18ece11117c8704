"""Pages that need nothing but themselves: no script, and no request."""

import base64
import hashlib
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from fedfire.core.formatting import percent, plural, size, spans, visible


def render(template_name: str, **values: object) -> str:
    """A template extends ``base.html``. The policy allows no ``style`` attribute."""
    return _environment().get_template(template_name).render(values)


def data_address(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("fedfire.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    environment.filters.update(percent=percent, plural=plural, size=size, spans=spans)
    style = environment.get_template("style.css").render()
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    environment.globals.update(style=Markup(style), style_sha256=digest)
    return environment
