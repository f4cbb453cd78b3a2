"""What the state folder keeps of each session, and the notebooks made from it."""
