"""Rendering of the Jinja2 templates in `templates/`. Autoescaping prevents any value from becoming markup."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from sonoplane.core.version import __version__

if TYPE_CHECKING:
    from jinja2 import Environment

TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
RESEARCH_NOTICE = f"SonoPlane {__version__}. For research, not diagnosis."


def render_template(template_name: str, **variables: object) -> str:
    """Render a template. A variable that it uses but does not receive is an error."""
    return _get_environment().get_template(template_name).render(variables, research_notice=RESEARCH_NOTICE)


def write_page(path: Path, template_name: str, **variables: object) -> None:
    """Render a template to a UTF-8 file. An undecodable byte of a file name becomes a question mark."""
    path.write_text(render_template(template_name, **variables) + "\n", encoding="utf-8", errors="replace")


@cache
def _get_environment() -> "Environment":
    from jinja2 import Environment, FileSystemLoader, StrictUndefined  # imported lazily: only pages need it

    return Environment(
        loader=FileSystemLoader(TEMPLATE_DIRECTORY),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        optimized=False,  # constant folding only lengthens the compilation, which every command pays for
    )
