"""A protocol as one HTML page, which leads a case through and can be printed."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files

from markupsafe import Markup

from pomdpcls._policies.written.stepper import WrittenStepper
from pomdpcls._show.exports.document import document
from pomdpcls._show.pages import filled
from pomdpcls._show.written import WrittenCards


def page(stepper: WrittenStepper, notes: Sequence[str], title: str) -> str:
    """Return the page. It may run its own script and nothing else, and can reach no network."""
    script, cards = (files(__package__) / "page.js").read_text(encoding="utf-8"), WrittenCards(stepper)
    return filled(
        files(__package__) / "page.html",
        title=title,
        protocol=document(stepper, notes),
        opening=cards.opening(),
        cards=cards.cards(None),
        script=Markup(script),
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
