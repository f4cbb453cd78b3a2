"""Jupyter's side: the attach kernel and the panel's server extension. Both are clients of the control socket."""
