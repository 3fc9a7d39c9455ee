"""A protocol as one HTML page, which leads a case through and can be printed."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files

from markupsafe import Markup

from pomdpcls._policies.steps import Extent
from pomdpcls._policies.written.stepper import WrittenStepper
from pomdpcls._show.exports.document import document
from pomdpcls._show.pages import filled
from pomdpcls._tables.columns import UNKNOWN
from pomdpcls._tables.spellings import NO_RESULT


def page(stepper: WrittenStepper, notes: Sequence[str], title: str) -> str:
    """Return the page. It may run its own script and nothing else, and can reach no network."""
    script = (files(__package__) / "page.js").read_text(encoding="utf-8")
    return filled(
        files(__package__) / "page.html",
        title=title,
        protocol=document(stepper, notes) | {"no_result": sorted(NO_RESULT | UNKNOWN)},
        sheet=stepper.steps().sheet(Extent()),
        script=Markup(script),
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
