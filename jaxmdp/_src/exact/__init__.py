"""Float64 linear algebra on tables."""
