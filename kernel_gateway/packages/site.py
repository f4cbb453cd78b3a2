"""One session's Python packages: a folder on its kernels' path, ahead of the environment that they run in."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.parser import HeaderParser
from pathlib import Path

import msgspec
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from kernel_gateway.packages.trees import files_below, link, link_files, names_in
from kernel_gateway.system.files import replace
from kernel_gateway.wire.erase import erase
from kernel_gateway.wire.installs import MADE_FOR, RECORDS, SITE, Record
from kernel_gateway.wire.interpreter import Distribution, Interpreter, distributions_in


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
        self._made_for = folder / MADE_FOR

    def installed(self) -> dict[str, str]:
        return {name: version for name, _, version in (pin.partition("==") for pin in names_in(self._records))}

    def size(self, without: Iterable[str] = ()) -> int:
        installed = self.installed()
        return sum(self._record(name, installed[name]).size for name in installed.keys() - without)

    def on_top_of(self, base: Interpreter) -> Interpreter:
        """Returns what kernels can import: the session's distributions, and those of `base` that are not hidden."""
        installed = self.installed()
        own = {name: one for name, one in distributions_in(self._site) if name in installed}
        return Interpreter(base.system, base.distributions | own)

    def made_for(self) -> str | None:
        """Returns the name of the system that the packages were chosen for, if that is known."""
        return self._made_for.read_text("utf-8") if self._made_for.exists() else None

    def set_made_for(self, name: str) -> None:
        if name != self.made_for():
            (draft := self._made_for.with_suffix(".new")).write_text(name, "utf-8")
            draft.replace(self._made_for)

    def clear(self) -> None:
        for path in (self._records, self._site):
            erase(path)
        self._asked.unlink(missing_ok=True)

    def asked(self) -> dict[str, str]:
        """Returns the last requirement given for each name. Later installs keep to them."""
        return json.loads(self._asked.read_bytes()) if self._asked.exists() else {}

    def remember(self, asked: Mapping[str, str]) -> None:
        if asked != self.asked():
            (draft := self._asked.with_suffix(".new")).write_text(json.dumps(asked), "utf-8")
            replace(draft, self._asked)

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
                    replace(self._site / top, stage / "old" / top)
                if (stage / "new" / top).exists():
                    replace(stage / "new" / top, self._site / top)
            for pin in map(str, new):
                replace(stage / RECORDS / pin, self._records / pin)
        finally:
            erase(stage)

    def broken_by(self, changed: Collection[str], base: Interpreter) -> Iterator[str]:
        """Describes each distribution, of `base` or the session, that needs another version of a changed one."""
        kernels = self.on_top_of(base)
        for name, one in kernels.distributions.items():
            for needed in unmet(one, kernels):
                if canonicalize_name(needed.name) in changed:
                    yield f"{name} {one.version} needs {needed.name}{needed.specifier}"

    def _record(self, name: str, version: str) -> Record:
        return read_record(self._records / f"{name}=={version}")


def read_record(path: Path) -> Record:
    return msgspec.json.decode(path.read_bytes(), type=Record)


def _files(root: Path, top: str) -> Iterable[tuple[str, int]]:
    return files_below(root, top) if (root / top).is_dir() else [(top, 0)]


def meets(one: Distribution, requirement: Requirement) -> bool:
    return requirement.specifier.contains(one.version, prereleases=True)


def unmet(one: Distribution, kernels: Interpreter) -> Iterator[Requirement]:
    """Yields a distribution's dependencies that kernels have at the wrong version."""
    for text in HeaderParser().parsestr(one.fields.decode(errors="replace")).get_all("Requires-Dist", ()):
        with suppress(ValueError, KeyError):
            needed = Requirement(text)
            found = kernels.distributions.get(canonicalize_name(needed.name))
            if (
                found
                and not meets(found, needed)
                and (not needed.marker or needed.marker.evaluate(kernels.system.markers))
            ):
                yield needed
