"""Every timing of the project. `make bench` runs them all."""
