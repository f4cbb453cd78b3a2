"""Without namespaces: the calls that Landlock does not cover, checked or performed by the warden."""

from kernel_gateway.sandbox.folders import Folders
from kernel_gateway.sandbox.proxies import metadata, opens, shm, signals, sockets
from kernel_gateway.sandbox.request import Handler


def handlers(folders: Folders) -> dict[str, Handler]:
    of_files = metadata.handlers(folders) | opens.handlers(folders) | shm.handlers(folders)
    return of_files | sockets.handlers(folders) | signals.handlers()
