import socket
import sys
from contextlib import suppress

# First, so that little is loaded twice. If libseccomp is missing, the server says so.
with suppress(RuntimeError):
    from kernel_gateway.sandbox.own_program import restart_read_only

    restart_read_only()

from kernel_gateway.launcher.server import serve

serve(socket.socket(fileno=int(sys.argv[1])))
