"""What passes between the gateway and the processes that it starts. Both sides import this package."""
