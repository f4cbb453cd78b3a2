import socket
import sys

from kernel_gateway.launcher.server import serve

serve(socket.socket(fileno=int(sys.argv[1])))
