"""The kernel that Jupyter starts. It runs no code itself: it passes cells to a session, through the control socket."""
