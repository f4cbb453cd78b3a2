"""Each caller's own connections to the `per_caller` servers."""
