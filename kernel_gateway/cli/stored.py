"""What the commands that read the state folder share. None of them starts a gateway."""

from argparse import Namespace

from kernel_gateway.config.file import find_config, load_settings
from kernel_gateway.config.settings import Settings
from kernel_gateway.journal.store import SessionStore


def open_store(options: Namespace) -> tuple[Settings, SessionStore]:
    settings = load_settings(find_config(options.config))
    return settings, SessionStore(settings.state_dir, settings.limits.given_retention_days)
