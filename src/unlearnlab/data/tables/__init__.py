"""Reading a user's table: from a file's bytes to cells of text, and from those to typed columns."""
