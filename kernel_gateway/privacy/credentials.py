"""The secrets that the gateway itself has given to upstream servers."""


class Credentials:
    def __init__(self) -> None:
        self.values: set[str] = set()

    def add(self, value: str) -> None:
        self.values.add(value)
