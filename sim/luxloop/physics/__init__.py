"""What lies between the converters, and what is asked of it, in physical units."""
