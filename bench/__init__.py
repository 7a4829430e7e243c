"""Times Tenon against other runtimes on real models. `./dev bench` runs it."""
