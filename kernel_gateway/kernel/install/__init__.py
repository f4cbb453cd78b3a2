"""Asks the gateway for the packages that a cell imports or installs."""
