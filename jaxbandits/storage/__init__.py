"""Files: written whole or not at all, as archives and tables, and read as data."""
