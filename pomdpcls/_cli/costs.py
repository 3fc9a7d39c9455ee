"""`pomdpcls costs`."""

import os
from pathlib import Path
from typing import Annotated

from pomdpcls._base import InputError, naming, write_atomically
from pomdpcls._cli import options
from pomdpcls._cli.terminal import remark

_USUAL_CLASSES = 20  # a last column with more values is taken for the class only when it is named


def costs(
    data: options.Data,
    output: Annotated[Path | None, options.output("Write it here, not to standard output.")] = None,
    target: options.Target = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
) -> None:
    """Write a commented cost file for a table, to fill in."""
    from pomdpcls._cli.inputs import Source
    from pomdpcls._costs.template import cost_template

    options.check_output(output, data)
    if output is not None and os.path.exists(output) and output.stat().st_size:
        raise InputError(f"{output} exists and may hold your prices; delete it or choose another name")
    source = Source(data, target, sheet, decimal)
    known = source.costs(None) if source.is_bundled and target is None else None
    X, y = source.cases(None)
    with naming(data):
        if target is None and not 2 <= y.nunique() <= _USUAL_CLASSES:
            raise InputError(
                f"the last column, {y.name!r}, does not look like the class; name that with --target"
            )
        text = cost_template(X, y, Path(data).name, known)
    if output is None:
        print(text, end="")
    else:
        write_atomically(output, text)
        remark(f"Wrote {output}, with {y.name!r} as the class. Put your prices in it, then fit.")
