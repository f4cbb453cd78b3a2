"""What a node keeps on its disk. None of this needs Ray."""

import os
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import anyio
import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernel_gateway.errors import HostError
from kernel_gateway.hosts.nodes import package_sync
from kernel_gateway.hosts.nodes.protocol import FilePiece
from kernel_gateway.hosts.nodes.serving import folders
from kernel_gateway.hosts.nodes.serving.session import NodeSession

_NAMES = st.sampled_from(["a", "b", "records", "é \udcff"])
_LEAVES = st.tuples(st.binary(max_size=20), st.sampled_from([0o444, 0o755])) | st.sampled_from(["../a", "nowhere"])
_TREES = st.dictionaries(_NAMES, st.recursive(_LEAVES, lambda inner: st.dictionaries(_NAMES, inner), max_leaves=5))


def plant(folder, tree):
    folder.mkdir()
    for name, entry in tree.items():
        if isinstance(entry, dict):
            plant(folder / name, entry)
        elif isinstance(entry, str):
            (folder / name).symlink_to(entry)
        else:
            (folder / name).write_bytes(entry[0])
            (folder / name).chmod(entry[1])


def survey(folder):
    """Empty folders are left out."""

    def describe(path):
        if path.is_symlink():
            return os.readlink(path)
        return survey(path) if path.is_dir() else (path.read_bytes(), path.stat().st_mode, path.stat().st_mtime_ns)

    return {path.name: found for path in folder.iterdir() if (found := describe(path))}


class Node:
    """Fails when it has taken `patience` calls."""

    def __init__(self, resident):
        self.resident, self.patience = resident, -1

    def start(self, method, _, data):
        self.patience -= 1
        if not (has_failed := self.patience == 0):
            if method == "write":
                self.resident.write(msgspec.msgpack.decode(data, type=list[FilePiece]))
            else:
                folders.remove_files(self.resident.packages, msgspec.msgpack.decode(data))

        async def result():
            if has_failed:
                raise HostError

        return SimpleNamespace(result=result)


@settings(max_examples=60)
@given(st.lists(st.tuples(_TREES, st.integers(0, 4)), min_size=1, max_size=4))
def test_a_nodes_packages_become_equal_to_the_gateways_even_after_failures(steps):
    async def follow(root):
        node = Node(NodeSession(folders.LockedFolder(root / "node")))
        copier = package_sync.PackageSync(str(source := root / "source"), node, "berth")
        for number, (tree, node.patience) in enumerate([*steps, (steps[-1][0], 0)]):
            if source.exists():
                source.rename(root / str(number))  # kept, so that no inode is used again
            plant(source, tree)
            try:
                await copier.update()
            except HostError:
                continue
            assert survey(node.resident.packages) == survey(source)
        node.resident.claim.release()

    with tempfile.TemporaryDirectory() as root, patch.object(package_sync, "BATCH_BYTES", 8):
        anyio.run(follow, Path(root))


def test_what_a_dead_actor_left_is_erased_and_what_a_live_one_holds_is_not(tmp_path):
    (tmp_path / "theirs").write_text("not the gateway's")
    root = folders.prepare_root(str(tmp_path))
    plant(root / "left", {"a": (b"old", 0o444)})
    claim = folders.LockedFolder(root / "left")
    assert not os.listdir(claim.path)
    plant(root / "stale", {"a": str(tmp_path)})
    folders.prepare_root(str(tmp_path))
    assert os.listdir(root) == ["left"] and (tmp_path / "theirs").exists()
    claim.release()
    assert not os.listdir(root)


@pytest.mark.parametrize("make", [lambda path: path.symlink_to("."), lambda path: (path.mkdir(), path.chmod(0o777))])
def test_a_default_folder_that_others_could_have_made_is_refused(tmp_path, monkeypatch, make):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    make(tmp_path / f"kernel-gateway-{os.getuid()}")
    with pytest.raises(HostError, match=r"Set cluster\.node_dir"):
        folders.prepare_root(None)
