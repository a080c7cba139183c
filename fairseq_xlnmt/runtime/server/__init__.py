"""An HTTP server that speaks LibreTranslate's protocol. It needs the `serve` extra."""
