"""What every floor stands on. The names below load no numerical library, so `--help` can use them."""

from pomdpcls._base.clock import Clock, all_or_nothing, interruptions
from pomdpcls._base.errors import DataWarning, InputError, warn
from pomdpcls._base.files import PathLike, decode, make_folder, naming, read_bytes, write_atomically
from pomdpcls._base.names import find, fold, is_number, locate, require_whole
from pomdpcls._base.wording import (
    aligned,
    and_list,
    exact_per_cent,
    likeliest,
    money,
    paragraph,
    per_cent,
    printable,
    rough,
)
