"""Failures whose message says what happened and what to do next. A failed cell is a result, not one of these."""


class GatewayError(Exception):
    """Shown to a person or a model as it is, without a traceback."""


class ConfigError(GatewayError):
    """The configuration cannot be used."""


class HostError(GatewayError):
    """No kernel could be started."""


class NoSandboxError(HostError):
    """The sandbox does not work on this machine, whatever the settings."""


class SessionError(GatewayError):
    """A request does not fit the session that it names."""


class UntoldLossError(SessionError):
    """A cell was not run, because the model had not been told of tool calls that the variables have forgotten."""


class ForeignTokenError(SessionError):
    """A cell has a token of another session. `fact` is the message without its advice, which is for a model."""

    def __init__(self, fact: str, advice: str) -> None:
        super().__init__(f"{fact} {advice}")
        self.fact = fact


class JournalError(GatewayError):
    """A session's record cannot be read or written. `cause` says why in a few words, if that is known."""

    def __init__(self, message: str, cause: str = "") -> None:
        super().__init__(message)
        self.cause = cause or message


class CallError(GatewayError):
    """A tool call failed or was refused. The cell sees it as `ToolError`."""


class FileError(GatewayError):
    """A file could not enter or leave a workspace. Inside the `files` package, the message only gives the reason."""


class NoRoomError(FileError):
    """A file does not fit in a workspace."""


class ProtocolError(GatewayError):
    """A kernel sent something that it must not."""


def first_error(error: BaseException) -> BaseException:
    """Returns the first error inside any exception groups, since task groups wrap whatever passes through them."""
    return first_error(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
