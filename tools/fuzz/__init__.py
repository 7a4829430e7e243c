"""What `./dev fuzz` runs. docs/development.md describes it."""
