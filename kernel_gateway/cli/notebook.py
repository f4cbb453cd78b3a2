"""kernel-gateway notebook"""

import json
import sys
from argparse import Namespace

from kernel_gateway.cli.stored import find, open_store
from kernel_gateway.errors import GatewayError
from kernel_gateway.journal.notebook import notebook
from kernel_gateway.journal.vaults import load_vault
from kernel_gateway.privacy.credentials import Credentials


async def main(options: Namespace) -> int:
    settings, store = open_store(options)
    folder, _ = find(store, options.handle)
    with folder.read() as journal:
        made = notebook(journal, load_vault(journal, settings.pii, Credentials()).mask)
    text = json.dumps(made, indent=1, ensure_ascii=False) + "\n"
    if options.output is None:
        sys.stdout.write(text)
        return 0
    try:
        options.output.write_text(text, encoding="utf-8")
    except OSError as error:
        raise GatewayError(f"Cannot write {options.output}: {error.strerror}.") from None
    return 0
