"""The bundled notebooks."""
