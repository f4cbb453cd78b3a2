"""A gateway's side of the control socket."""
