"""The server: the pages, and the OTLP endpoint that receives traces."""
