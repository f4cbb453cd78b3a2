"""Sessions share files with the cache, so no kernel may change one, in either tier."""

import pytest

from tests.support.agent import served
from tests.support.index import NO_USER_SETTINGS

pytestmark = pytest.mark.anyio

ATTEMPTS = """
    import os, shared

    def through_a_descriptor(path):
        with open(path) as file:
            open(f"/proc/self/fd/{file.fileno()}", "a").write("#")

    def relink(path):
        with open(path) as file:
            os.link(f"/proc/self/fd/{file.fileno()}", path.replace("/", "_"), src_dir_fd=0, follow_symlinks=True)

    attempts = {
        "write": lambda path: open(path, "a").write("#"),
        "truncate": lambda path: os.truncate(path, 0),
        "chmod": lambda path: os.chmod(path, 0o600),
        "fchmod": lambda path: os.fchmod(os.open(path, os.O_RDONLY), 0o600),
        "utime": lambda path: os.utime(path, (0, 0)),
        "xattr": lambda path: os.setxattr(path, "user.a", b"1"),
        "link": lambda path: os.link(path, "linked"),
        "descriptor": through_a_descriptor,
        "relink": relink,
        "add": lambda path: open(path + "x", "w").close(),
        "rename": lambda path: os.rename(path, "moved"),
    }

    def done(path):
        for name, attempt in attempts.items():
            try:
                attempt(path)
                yield name
            except OSError:
                pass

    print([name for path in (shared.__file__, shared.__cached__) for name in done(path)])
    open("mine", "w").close()
    print({"write", "truncate", "chmod", "fchmod", "utime", "link", "add", "rename"} <= set(done("mine")))
"""


@pytest.mark.parametrize("sandbox", [{"tier": "namespaces"}, {"tier": "landlock", "max_landlock_abi": 4}], ids=str)
async def test_a_kernel_cannot_change_a_package_or_see_the_cache(index, tmp_path, sandbox):
    index.wheel("shared")
    async with served(tmp_path, {"packages": index.settings, "sandbox": sandbox}, env=NO_USER_SETTINGS) as agent:
        assert await agent.ok(ATTEMPTS, packages=["shared"]) == "[]\nTrue\n"
        cache = tmp_path / "state/package-cache/entries"
        assert list(cache.iterdir())
        await agent.fails(f"os.listdir({str(cache)!r})")
        async with agent.new_session() as other:
            await other.fails("import shared")
            assert await other.ok("import shared; shared.VERSION", packages=["shared"]) == "'1.0'"
