"""`kernel-gateway notebook`: writes a stored session as a masked notebook."""

import json
import sys
from argparse import Namespace

from kernel_gateway.cli.stored import open_store
from kernel_gateway.control.history import as_notebook
from kernel_gateway.errors import GatewayError
from kernel_gateway.journal.stored_vault import own_mask


async def main(options: Namespace) -> int:
    settings, store = open_store(options)
    folder, _ = store.look_up(options.handle)
    with folder.read() as journal:
        made = as_notebook(journal, own_mask(journal, settings.pii))
    text = json.dumps(made, indent=1, ensure_ascii=False) + "\n"
    if options.output is None:
        sys.stdout.write(text)
        return 0
    try:
        options.output.write_text(text, encoding="utf-8", newline="\n")
    except OSError as error:
        raise GatewayError(f"Cannot write {options.output}: {error.strerror}.") from None
    return 0
