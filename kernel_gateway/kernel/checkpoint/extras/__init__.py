"""What cells leave outside their variables: changes to modules, settings and the last results."""
