"""What the gateway itself tells the model and the person about a session."""
