"""Programs for working on Tenon."""
