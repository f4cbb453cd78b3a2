"""Reading the gateway's TOML."""

import os
import tomllib
from pathlib import Path

import platformdirs
from pydantic import ValidationError

from kernel_gateway.config.problems import explain
from kernel_gateway.config.settings import APP_NAME, Settings
from kernel_gateway.errors import ConfigError


def find_config(given: Path | None) -> Path | None:
    """Never a file in the current folder, because a config file starts programs."""
    if given is not None:
        return Path(os.path.expanduser(given)).absolute()
    default = platformdirs.user_config_path(APP_NAME) / "config.toml"
    return default if default.exists() else None


def load_settings(path: Path | None) -> Settings:
    if path is None:
        return Settings()
    try:
        settings = Settings.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8, which TOML requires. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid TOML: {error}.") from None
    except ValidationError as error:
        raise ConfigError(f"{path}: {explain(error, Settings)}") from None
    if "state_dir" in settings.model_fields_set:
        return settings.model_copy(update={"state_dir": path.parent / os.path.expanduser(settings.state_dir)})
    return settings
