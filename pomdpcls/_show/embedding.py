"""Setting charts and drawings into a page, so that they scroll on a phone and print whole on A4."""

import re
from itertools import pairwise
from typing import Any

from markupsafe import Markup

from pomdpcls._show.drawing import Drawing
from pomdpcls._show.figures import inline_svg

_LEAST_ZOOM = 0.65  # on a phone a picture scrolls, so that its text stays legible
# In points, what A4 leaves for a picture under its heading, with a little to spare.
_PORTRAIT, _LANDSCAPE = (538.0, 640.0), (785.0, 430.0)
_LEAST_PRINTED = 0.85  # a drawing that must shrink more, to type below 7 pt, is printed sideways


def embedded(file: bytes, narrow: bool = False) -> Markup:
    """Return what follows "<svg" in a chart, which matplotlib has escaped. A `narrow` one never scrolls."""
    width = float(re.findall(r'width="([\d.]+)pt"', svg := inline_svg(file))[0])
    return Markup(f'style="{_least_width(0 if narrow else width)}"{svg.removeprefix("<svg")}')


def _least_width(width: float) -> str:
    return f"min-width: min({_LEAST_ZOOM * width:.0f}pt, 45rem)"


def in_bands(drawing: Drawing) -> dict[str, Any]:
    """Divide a drawing into bands that each fit a page, or a browser would cut it through its text."""
    sideways = _LEAST_PRINTED * drawing.width > _PORTRAIT[0]
    width, height = _LANDSCAPE if sideways else _PORTRAIT
    tallest, cuts = height * max(1.0, drawing.width / width), [0.0]
    for cut, following in pairwise([*drawing.breaks, drawing.height]):
        if following - cuts[-1] > tallest:
            cuts.append(cut)
    bands = pairwise([*cuts, drawing.height])
    return {
        "shapes": Markup(inline_svg(drawing.file).partition(">")[2].rpartition("</svg>")[0]),
        "views": [f"0 {top:.1f} {drawing.width:.1f} {bottom - top:.1f}" for top, bottom in bands],
        "style": f"width: {drawing.width:.0f}pt; {_least_width(drawing.width)}",
        "sideways": sideways,
    }
