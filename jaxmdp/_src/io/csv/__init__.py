"""Models, and any other table, in CSV files."""
