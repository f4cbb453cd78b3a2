"""Outbound connections, and the addresses that they may reach."""
