"""`kernel-gateway image`: builds the container image of this installation, and prints its name."""

from argparse import Namespace
from functools import partial

from kernel_gateway.cli.options import settings_from
from kernel_gateway.hosts.prepared.choice import build_image
from kernel_gateway.packages.libraries import download_libraries


async def main(options: Namespace) -> int:
    settings, _ = settings_from(options)
    print(await build_image(settings, partial(download_libraries, settings.packages), options.tag))
    return 0
