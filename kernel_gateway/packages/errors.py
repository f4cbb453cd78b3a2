"""The errors that installing packages raises."""

from kernel_gateway.errors import GatewayError
from kernel_gateway.packages.report import Report


class PackageError(GatewayError):
    """Packages were refused or could not be installed. The message holds no credential."""

    report: Report | None = None


class TooLarge(PackageError):
    """An install would take the session's packages past `packages.max_mb`."""

    def __init__(self) -> None:
        super().__init__("The session's packages would take more space than the setting packages.max_mb allows.")
