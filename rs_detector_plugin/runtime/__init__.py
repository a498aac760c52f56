"""Starting the backend in a process of its own, and reading its events."""
