"""Reading a user's images."""
