"""What all our pictures share: colours, a style that leaves the user's settings alone, and file formats."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib.style
from matplotlib.figure import Figure

from pomdpcls._base import InputError, PathLike

INK, FAINT, LINE, PALE = "#1f2933", "#616e7c", "#b4bfca", "#f0f3f6"
COLOURS = ("#b8460e", "#16697a", "#6a4c93", "#5b7f1c", "#a83268", "#2f5fb3", "#8a6a00", "#6d4c41")
FORMATS = ("svg", "png", "pdf")

_MOST_PIXELS, _LONGEST_SIDE = 60e6, 30_000
_STYLE = {
    "text.parse_math": False,  # "$x$" is a name
    "svg.fonttype": "none",  # text stays text, which can be searched and copied
    "svg.hashsalt": "pomdpcls",  # the same picture gives the same file
    "font.size": 10,
    "text.color": INK,
    "axes.edgecolor": LINE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": FAINT,
    "ytick.color": FAINT,
}


@contextmanager
def house_style() -> Iterator[None]:
    """Draw and render within this."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # a viewer of SVG has fonts of its own
        yield


def format_of(path: PathLike) -> str:
    """Return the format that a picture's name asks for."""
    suffix = Path(path).suffix.lower().lstrip(".")
    if suffix not in FORMATS:
        raise InputError(f"{path}: a picture's name must end in .svg, .png or .pdf")
    return suffix


def rendered(figure: Figure, format: str) -> bytes:
    """Return a figure as the bytes of a file."""
    width, height = figure.get_size_inches()
    dpi = min(160, (_MOST_PIXELS / (width * height)) ** 0.5, _LONGEST_SIDE / max(width, height))
    undated = {
        "svg": {"Date": None, "Creator": None, "Format": None, "Type": None},
        "pdf": {"CreationDate": None},
    }
    file = io.BytesIO()
    figure.savefig(file, format=format, dpi=dpi, metadata=undated.get(format))
    return file.getvalue()


def inline_svg(svg: bytes) -> str:
    """Return an SVG file's element, to be set into a page."""
    return svg[svg.index(b"<svg") :].decode()
