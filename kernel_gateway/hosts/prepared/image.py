"""The node's image: its name, and building it from the Containerfile."""

import shutil
import sys
from contextlib import suppress
from pathlib import Path

import anyio

from kernel_gateway.errors import HostError
from kernel_gateway.hosts.prepared.engine import Engine
from kernel_gateway.hosts.prepared.environment import SURVEY, Environment, NodePython, read_survey, short_hash
from kernel_gateway.hosts.prepared.programs import WORK_SECONDS, ProgramError, output_of
from kernel_gateway.hosts.prepared.source import Progress

PLACE = "/opt/kernel-gateway"

# The gateway's own version of Python, so that a checkpoint can move between the two.
_BASE_IMAGE = "docker.io/library/python:{}.{}-slim".format(*sys.version_info)
_RECIPE = Path(__file__).with_name("Containerfile")
_ARCHIVE = "environment.tar"


class Image:
    """The image of this installation and version, under one engine."""

    def __init__(self, program: str, title: str, base: str | None, environment: Environment) -> None:
        self._program = program
        self._title = title
        self._base = base or _BASE_IMAGE
        self._environment = environment

    @property
    def name(self) -> str:
        return f"localhost/kernel-gateway-{self._environment.family(self._base)}:{self._environment.version}"

    async def exists(self) -> bool:
        return await self._id_of(self.name) is not None

    async def build(self, engine: Engine, folder: Path, progress: Progress) -> None:
        """Builds the image on one that has the libraries, which is kept so that changed code needs no download."""
        if await self._id_of(self._base) is None:
            progress(f"downloading the base image, {self._base}")
            await self._run(f"download {self._base}", "pull", self._base)
        python, libraries = await self._survey(engine), await self._libraries_name()
        (context := folder / "context").mkdir()
        if await self._id_of(libraries) is None:
            progress(f"downloading libraries for Python {python.release} on {python.machine}")
            await self._environment.pack_libraries(python, folder, context / _ARCHIVE)
            progress("installing the libraries")
            await self._build(engine, self._base, context, libraries)
        progress("installing the gateway")
        await self._environment.pack_gateway(python, PLACE, context / _ARCHIVE)
        await self._build(engine, libraries, context, self.name)
        await self._remove_other_versions(self.name)
        await self._remove_other_versions(libraries)

    async def tag(self, name: str) -> None:
        await self._run(f"name the image {name}", "tag", "--", self.name, name)

    async def _survey(self, engine: Engine) -> NodePython:
        options = "--rm", "--network=none", *engine.resource_limits(), "--entrypoint=python3"
        try:
            output = await self._run(f"run python3 in {self._base}", "run", *options, self._base, "-c", SURVEY)
            return read_survey(output, f"The image {self._base}")
        except HostError as error:
            raise HostError(f"{error} Choose another with sandbox.container.base_image.") from None

    async def _libraries_name(self) -> str:
        libraries = await anyio.to_thread.run_sync(self._environment.libraries_version)
        version = short_hash([libraries, await self._id_of(self._base), _RECIPE.read_bytes()])
        return f"localhost/kernel-gateway-libraries-{self._environment.libraries_family(self._base)}:{version}"

    async def _build(self, engine: Engine, base: str, context: Path, name: str) -> None:
        """Makes an image of another and the archive in `context`, and deletes the archive."""
        options = ["--network=none", "--force-rm", *engine.resource_limits()]
        options += ["--layers=false"] if engine.is_podman else []  # storing each step takes longer than the steps do
        files = f"--file={shutil.copy(_RECIPE, context)}", str(context)
        await self._run("build the image", "build", *options, f"--build-arg=BASE_IMAGE={base}", f"--tag={name}", *files)
        (context / _ARCHIVE).unlink()

    async def _remove_other_versions(self, kept: str) -> None:
        repository = kept.rpartition(":")[0]
        with suppress(ProgramError):
            listed = await output_of([self._program, "images", "--format={{.Repository}}:{{.Tag}}", repository])
            for name in set(listed.split()) - {kept}:
                if name.startswith(f"{repository}:"):
                    with suppress(ProgramError):  # a gateway that has not been restarted still uses it
                        await output_of([self._program, "rmi", name])

    async def _id_of(self, name: str) -> str | None:
        with suppress(ProgramError):
            return await output_of([self._program, "image", "inspect", "--format={{.Id}}", name])
        return None

    async def _run(self, aim: str, *arguments: str) -> str:
        try:
            return await output_of([self._program, *arguments], WORK_SECONDS)
        except ProgramError as error:
            raise HostError(f"{self._title} could not {aim} ({error}).") from None
