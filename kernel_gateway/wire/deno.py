"""How a TypeScript kernel is started, confined or not."""


def find_deno() -> str | None:
    """Only the `js` extra's, since the kernel is written for its version."""
    try:
        from deno import find_deno_bin  # type: ignore[import-untyped, unused-ignore]

        return str(find_deno_bin())
    except (ImportError, FileNotFoundError):
        return None
