"""How long a gateway that was asked to stop may take. The next gateway waits that long for a session."""

SAVE_SECONDS = 30  # to save the variables
SESSIONS_SECONDS = 45  # for that, and to close files and end kernels
STOP_SECONDS = 60  # for that, and to stop the servers
