"""The gateway's end of the control socket."""
