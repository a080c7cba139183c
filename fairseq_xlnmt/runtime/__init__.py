"""The model folder, the translator, its engines and the server."""
