"""Turns npm's layout of packages into Deno's, on a gateway that cannot make links.

npm's layout needs none. The links that Deno's would have are listed in a file, and are made on the node.
"""

import json
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from kernel_gateway.packages.trees import names_in
from kernel_gateway.system import files
from kernel_gateway.wire.installs import LINKS, NODE_MODULES

VERSIONS = ".deno"

_VERSION = re.compile(r"\d+\.\d+\.\d+[0-9A-Za-z.+-]{0,60}(?<!\.)", re.ASCII)
_NEEDS = ("dependencies", "optionalDependencies", "peerDependencies")

_Place = tuple[str, ...]  # a package's name, after those of the packages that it is nested in


def package_names(tree: Path) -> list[str]:
    """Lists the packages directly in a node_modules folder, with their scopes."""
    entries = [name for name in names_in(tree) if not name.startswith(".") and (tree / name).is_dir()]
    scoped = [f"{scope}/{name}" for scope in entries if scope.startswith("@") for name in names_in(tree / scope)]
    return [name for name in entries if not name.startswith("@")] + [name for name in scoped if (tree / name).is_dir()]


def isolate(source: Path, target: Path, asked: Iterable[str], earlier: Mapping[str, str]) -> None:
    """Moves each package of `source` to a folder of its own in `target`. `earlier` has the links to keep."""
    source = Path(files.long_path(source))
    manifests = {place: _manifest(_folder(source, place)) for place in sorted(_places(source), key=len)}
    homes = dict(_homes(manifests))
    links = {name: (name,) for name in asked if (name,) in homes}
    for place, manifest in manifests.items():
        if len(place) == 1:  # for packages that use what they do not declare
            links[f"{VERSIONS}/{NODE_MODULES}/{place[0]}"] = place
        nested = (other[-1] for other in homes if other[:-1] == place)
        needed = (name for key in _NEEDS if isinstance(manifest.get(key), dict) for name in manifest[key])
        for name in {*nested, *needed} - {place[-1]}:
            nearest_first = ((*place[:depth], name) for depth in range(len(place), -1, -1))
            if found := next((each for each in nearest_first if each in homes), None):
                links[f"{homes[place]}/{name}"] = found
    paths = {place: f"{home}/{place[-1]}" for place, home in homes.items()}
    target.mkdir()
    for place in reversed(paths):  # the nested ones first
        (moved := Path(files.long_path(target / paths[place]))).parent.mkdir(parents=True)
        files.replace(_folder(source, place), moved)
    new = {link: posixpath.relpath(f"/{paths[to]}", posixpath.dirname(f"/{link}")) for link, to in links.items()}
    (target / LINKS).write_text(json.dumps({**earlier, **new}), "utf-8")


def _places(source: Path, outer: _Place = ()) -> Iterator[_Place]:
    tree = _folder(source, outer) / NODE_MODULES if outer else source
    for name in package_names(tree) if tree.is_dir() else ():
        yield (*outer, name)
        yield from _places(source, (*outer, name))


def _folder(source: Path, place: _Place) -> Path:
    return source / f"/{NODE_MODULES}/".join(place)


def _manifest(folder: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, RecursionError):
        if isinstance(found := json.loads((folder / "package.json").read_bytes()), dict):
            return found
    return {}


def _homes(manifests: Mapping[_Place, Mapping[str, Any]]) -> Iterator[tuple[_Place, str]]:
    """Yields the folder that will hold each package and its links, named as Deno would name it."""
    copies = Counter[str]()
    for place, manifest in manifests.items():
        version = _VERSION.search(str(manifest.get("version")))  # a package's own files may say anything
        name = f"{place[-1].replace('/', '+')}@{version[0] if version else '0.0.0'}"
        copy = copies[name.lower()]
        copies[name.lower()] += 1
        yield place, f"{VERSIONS}/{name}{f'_{copy}' if copy else ''}/{NODE_MODULES}"
