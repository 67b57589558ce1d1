"""Plants described by `Responses`: measured benches, and non-ideal modulators."""
