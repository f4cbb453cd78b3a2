"""Without namespaces: the calls that Landlock does not cover, checked or performed by the warden."""

from kernel_gateway.sandbox.folders import Folders
from kernel_gateway.sandbox.proxies import metadata, shm, signals, sockets
from kernel_gateway.sandbox.request import Handler


def handlers(folders: Folders) -> dict[str, Handler]:
    return signals.handlers() | metadata.handlers(folders) | shm.handlers(folders) | sockets.handlers(folders)
