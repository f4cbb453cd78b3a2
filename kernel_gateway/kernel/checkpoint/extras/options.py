"""Well-known settings of the whole process, which cells change by calling a library.

A reader gives what differs from the library's defaults, which is empty or false if nothing does. It is called only
once its module has been imported. Checkpoints refer to the settings by their names in `table`.
"""

import array
import sys
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from kernel_gateway.kernel.checkpoint.undisturbed import IGNORE_ALL, Undisturbed
from kernel_gateway.kernel.inventory import variables

_NUMPY_PRINTING = {
    "edgeitems": 3, "threshold": 1000, "floatmode": "maxprec", "precision": 8, "suppress": False, "linewidth": 75,
    "nanstr": "nan", "infstr": "inf", "sign": "-", "formatter": None, "legacy": False,
}  # fmt: skip
_NUMPY_ERRORS = {"divide": "warn", "over": "warn", "under": "ignore", "invalid": "warn"}
_DECIMAL_FIELDS = ("prec", "rounding", "Emin", "Emax", "capitals", "clamp", "traps")
_NOT_STYLE = ("backend", "backend_fallback", "interactive")  # the kernel and pyplot set these
_WITH_ACCESSORS = {"DataFrame": "dataframe", "Series": "series", "Index": "index"}
_CSV_FIELD_CHARS = 131072


class Option(NamedTuple):
    """One setting of a library, with functions to read and to write it. Both are given the module."""

    module: str
    read: Callable[[Any], Any]
    write: Callable[[Any, Any], object]
    is_random: bool = False  # the state of a generator, which is worth keeping only if it was seeded


def table(undisturbed: Undisturbed) -> dict[str, Option]:
    """Returns the known settings by name.

    Call it as the kernel starts. `undisturbed` is what saves and loads run in.
    """
    filters, limit = list(warnings.filters), sys.getrecursionlimit()
    return {
        "pandas options": Option("pandas", _pandas_options, _set_pandas_options),
        "pandas accessors": Option("pandas", _accessors, _register_accessors),
        "matplotlib.rcParams": Option("matplotlib", _style, lambda it, saved: it.rcParams.update(saved)),
        "NumPy print options": Option(
            "numpy",
            lambda it: _differences(it.get_printoptions(), _NUMPY_PRINTING),
            lambda it, saved: it.set_printoptions(**saved),
        ),
        "NumPy error handling": Option(
            "numpy", lambda it: _differences(it.geterr(), _NUMPY_ERRORS), lambda it, saved: it.seterr(**saved)
        ),
        "PyTorch's default dtype": Option(
            "torch",
            lambda it: it.get_default_dtype() is not it.float32 and it.get_default_dtype(),
            lambda it, saved: it.set_default_dtype(saved),
        ),
        "PyTorch's gradient mode": Option(
            "torch", lambda it: not it.is_grad_enabled(), lambda it, _: it.set_grad_enabled(False)
        ),
        "scikit-learn's configuration": Option(
            "sklearn",
            lambda it: _differences(it.get_config(), it._config._global_config),
            lambda it, saved: it.set_config(**saved),
        ),
        "the decimal context": Option("decimal", _decimal_context, _set_decimal_context),
        "warnings filters": Option("warnings", lambda it: _filters(it, filters), _set_filters),
        "logging levels": Option("logging", _levels, _set_levels),
        "logging handlers": Option("logging", _handlers, _set_handlers),
        "the CSV field limit": Option(
            "csv",
            lambda it: it.field_size_limit() != _CSV_FIELD_CHARS and it.field_size_limit(),
            lambda it, saved: it.field_size_limit(saved),
        ),
        "the default socket timeout": Option(
            "socket", lambda it: it.getdefaulttimeout(), lambda it, saved: it.setdefaulttimeout(saved)
        ),
        "the recursion limit": Option(
            "sys",
            lambda _: undisturbed.recursion_limit != limit and undisturbed.recursion_limit,
            lambda _, saved: undisturbed.set_recursion_limit(saved),
        ),
        "the state of random": Option("random", _random_state, _set_random_state, is_random=True),
        "the state of numpy.random": Option(
            "numpy.random", lambda it: it.get_state(legacy=False), lambda it, saved: it.set_state(saved), is_random=True
        ),
        "the state of torch.random": Option(
            "torch", lambda it: [it.get_rng_state()], lambda it, saved: it.set_rng_state(*saved), is_random=True
        ),
    }


def _differences(now: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    return {key: now[key] for key, usual in defaults.items() if now.get(key, usual) is not usual and now[key] != usual}


def _pandas_options(pandas: Any) -> dict[str, Any]:
    """Returns the pandas options that differ from their defaults.

    It avoids `get_option`, which is slow and warns of those that are deprecated.
    """
    config, found = pandas._config.config, {}
    for key, option in config._registered_options.items():
        value = config._global_config
        for part in key.split("."):
            value = value[part]
        if value is not option.defval and value != option.defval:
            found[key] = value
    return found


def _set_pandas_options(pandas: Any, saved: dict[str, Any]) -> None:
    for key, value in saved.items():
        pandas.set_option(key, value)


def _accessors(pandas: Any) -> list[tuple[str, str, Any]]:
    """Lists the accessors that pandas does not come with."""
    owners = {owner: getattr(pandas, owner) for owner in _WITH_ACCESSORS}
    found = ((owner, name, vars(it).get(name)) for owner, it in owners.items() for name in sorted(it._accessors))
    kinds = ((owner, name, getattr(it, "_accessor", None)) for owner, name, it in found)
    return [it for it in kinds if it[2] is not None and not it[2].__module__.startswith("pandas.")]


def _register_accessors(pandas: Any, saved: list[tuple[str, str, Any]]) -> None:
    for owner, name, kind in saved:
        getattr(pandas.api.extensions, f"register_{_WITH_ACCESSORS[owner]}_accessor")(name)(kind)


def _style(matplotlib: Any) -> dict[str, Any]:
    """Returns the rcParams that have changed since matplotlib was imported.

    It reads them as plain dictionaries, since asking for the backend would import one.
    """
    now, first = (dict(dict.items(it)) for it in (matplotlib.rcParams, matplotlib.rcParamsOrig))
    return _differences(now, {key: value for key, value in first.items() if key not in _NOT_STYLE})


def _decimal_context(decimal: Any) -> Any:
    now, usual = decimal.getcontext(), decimal.DefaultContext
    return any(getattr(now, name) != getattr(usual, name) for name in _DECIMAL_FIELDS) and now


def _set_decimal_context(decimal: Any, saved: Any) -> None:
    decimal.setcontext(saved)


def _filters(module: Any, first: list[Any]) -> tuple[list[Any]] | None:
    now = [it for it in module.filters if it is not IGNORE_ALL]
    return (now,) if now != first else None


def _set_filters(module: Any, saved: tuple[list[Any]]) -> None:
    module.resetwarnings()  # which also makes Python forget what it has decided by the old ones
    module.filters += IGNORE_ALL, *saved[0]


def _levels(logging: Any) -> dict[str | None, Any]:
    """Gives each logger's settings by its name, and the level of `logging.disable` under None."""
    root, found = logging.root, dict[str | None, Any]()
    for name, logger in {**root.manager.loggerDict, "": root}.items():
        if isinstance(logger, logging.Logger):
            settings = logger.level, logger.propagate, logger.disabled
            if settings != (logging.WARNING if logger is root else logging.NOTSET, True, False):
                found[name] = settings
    return found | {None: root.manager.disable} if root.manager.disable else found


def _set_levels(logging: Any, saved: dict[str | None, Any]) -> None:
    for name, settings in saved.items():
        if name is None:
            logging.disable(settings)
        else:
            logger = logging.getLogger(name)
            level, logger.propagate, logger.disabled = settings
            logger.setLevel(level)


def _handlers(logging: Any) -> list[tuple[Any, list[Any]]]:
    """Lists the handlers of the root logger and of loggers that are variables.

    Few can be saved, so this mostly serves to have them reported as lost.
    """
    loggers = [logging.root, *(it for it in variables().values() if type(it) is logging.Logger)]
    found = ((logger, [it for it in logger.handlers if type(it) is not logging.NullHandler]) for logger in loggers)
    return [(logger, handlers) for logger, handlers in found if handlers]


def _set_handlers(_: Any, saved: list[tuple[Any, list[Any]]]) -> None:
    for logger, handlers in saved:
        logger.handlers = handlers


def _random_state(random: Any) -> tuple[Any, ...]:
    version, numbers, gauss = random.getstate()
    return version, array.array("Q", numbers).tobytes(), gauss  # one object is quicker to save than 625


def _set_random_state(random: Any, saved: tuple[Any, ...]) -> None:
    version, numbers, gauss = saved
    random.setstate((version, tuple(array.array("Q", numbers)), gauss))
