"""Files that go between a session's workspace and the person."""
