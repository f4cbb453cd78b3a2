"""One session's Python packages: a folder on its kernels' path, ahead of the gateway's own environment."""

import json
import os
import site
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PathDistribution
from pathlib import Path

import msgspec
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from kernel_gateway.packages.trees import files_below, link, link_files, names_in
from kernel_gateway.wire.erase import erase
from kernel_gateway.wire.installs import RECORDS, SITE, Record


@dataclass(frozen=True)
class Present:
    """A distribution that a kernel can import. `info` is its .dist-info folder."""

    version: str
    info: Path

    def meets(self, requirement: Requirement) -> bool:
        return requirement.specifier.contains(self.version, prereleases=True)

    def unmet(self, present: Mapping[str, "Present"]) -> Iterator[Requirement]:
        """Yields this distribution's dependencies that are present at the wrong version."""
        for text in PathDistribution(self.info).requires or ():
            with suppress(ValueError, KeyError):
                needed = Requirement(text)
                found = present.get(canonicalize_name(needed.name))
                if found and not found.meets(needed) and (not needed.marker or needed.marker.evaluate()):
                    yield needed


@dataclass(frozen=True)
class Wheel:
    """A wheel that is unpacked and compiled, in the cache."""

    name: str
    version: str
    entry: Path

    @property
    def files(self) -> Path:
        return self.entry / "files"

    @property
    def record(self) -> Path:
        return self.entry / "record"

    def __str__(self) -> str:
        return f"{self.name}=={self.version}"


class SitePackages:
    """One session's Python packages, with a record of each one's files."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._site = folder / SITE
        self._records = folder / RECORDS
        self._asked = folder / "asked.json"

    def installed(self) -> dict[str, str]:
        return {name: version for name, _, version in (pin.partition("==") for pin in names_in(self._records))}

    def size(self, without: Iterable[str] = ()) -> int:
        installed = self.installed()
        return sum(self._record(name, installed[name]).size for name in installed.keys() - without)

    def present(self) -> dict[str, Present]:
        """Returns the session's distributions, and those of the gateway's environment that they do not hide."""
        folders = (entry for entry in sys.path if entry in (*site.getsitepackages(), site.getusersitepackages()))
        found = {name: one for folder in reversed(list(folders)) for name, one in _distributions(Path(folder))}
        installed = self.installed()
        return found | {name: one for name, one in _distributions(self._site) if name in installed}

    def asked(self) -> dict[str, str]:
        """Returns the last requirement given for each name. Later installs keep to them."""
        return json.loads(self._asked.read_bytes()) if self._asked.exists() else {}

    def remember(self, asked: Mapping[str, str]) -> None:
        if asked != self.asked():
            (draft := self._asked.with_suffix(".new")).write_text(json.dumps(asked), "utf-8")
            draft.replace(self._asked)

    def add(self, wheels: Iterable[Wheel]) -> None:
        """Links wheels into the session's folder, in place of their older versions.

        Each top-level folder that changes is built aside, so that only renames touch what a kernel sees.
        """
        stage, installed = self._folder / ".stage", self.installed()
        erase(stage)
        try:
            new = {wheel: read_record(wheel.record).files for wheel in wheels}
            old = {wheel.name: installed[wheel.name] for wheel in new if wheel.name in installed}
            gone = {file for name, version in old.items() for file in self._record(name, version).files}
            tops = {file.partition("/")[0] for files in (gone, *new.values()) for file in files}
            replaced = tops.intersection(names_in(self._site))
            for folder in (self._site, self._records, stage / "new", stage / "old", stage / RECORDS):
                folder.mkdir(parents=True, exist_ok=True)
            for top in replaced:
                link_files(self._site, stage / "new", (f for f, _ in _files(self._site, top) if f not in gone))
            for wheel, files in new.items():
                link_files(wheel.files, stage / "new", files)
                link(wheel.record, stage / RECORDS / str(wheel))

            # Records go first and come last, so that after a crash the same install is done again in full.
            for name, version in old.items():
                (self._records / f"{name}=={version}").unlink()
            for top in tops:
                if top in replaced:
                    os.rename(self._site / top, stage / "old" / top)
                if (stage / "new" / top).exists():
                    os.rename(stage / "new" / top, self._site / top)
            for pin in map(str, new):
                os.rename(stage / RECORDS / pin, self._records / pin)
        finally:
            erase(stage)

    def broken_by(self, changed: Collection[str]) -> Iterator[str]:
        """Describes each distribution, the gateway's or the session's, that needs another version of a changed one."""
        present = self.present()
        for name, one in present.items():
            for needed in one.unmet(present):
                if canonicalize_name(needed.name) in changed:
                    yield f"{name} {one.version} needs {needed.name}{needed.specifier}"

    def _record(self, name: str, version: str) -> Record:
        return read_record(self._records / f"{name}=={version}")


def read_record(path: Path) -> Record:
    return msgspec.json.decode(path.read_bytes(), type=Record)


def _files(root: Path, top: str) -> Iterable[tuple[str, int]]:
    return files_below(root, top) if (root / top).is_dir() else [(top, 0)]


def _distributions(folder: Path) -> Iterator[tuple[str, Present]]:
    for entry in names_in(folder):
        if entry.endswith(".dist-info") and (folder / entry / "METADATA").is_file():
            name, _, version = entry.removesuffix(".dist-info").partition("-")
            yield canonicalize_name(name), Present(version, folder / entry)
