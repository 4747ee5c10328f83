"""The authority's database: SQLite in its home, or PostgreSQL."""
