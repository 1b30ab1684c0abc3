"""The pages, the REST API and the WebSocket."""
