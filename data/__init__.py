"""The bundled tables; README.md gives their origins."""
