"""The operator's way to the gateways of a state folder: the control socket's protocol, and its client."""
