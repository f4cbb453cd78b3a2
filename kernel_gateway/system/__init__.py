"""What differs between Linux, macOS and Windows. The rest of the gateway calls this package instead of asking."""
