"""What the commands that read the state folder share. None of them starts a gateway."""

from argparse import Namespace

from kernel_gateway.config.file import find_config, load_settings
from kernel_gateway.config.settings import Settings
from kernel_gateway.errors import SessionError
from kernel_gateway.journal.records import Header
from kernel_gateway.journal.store import Folder, Store, UnknownSessionError


def open_store(options: Namespace) -> tuple[Settings, Store]:
    settings = load_settings(find_config(options.config))
    return settings, Store(settings.state_dir, settings.limits.retention_days)


def find(store: Store, handle: str) -> tuple[Folder, Header]:
    try:
        return store.find(handle)
    except UnknownSessionError:
        raise SessionError(f"There is no such session in {store.root}. `kernel-gateway sessions` lists them.") from None
