"""Starting the servers that flows run against."""
