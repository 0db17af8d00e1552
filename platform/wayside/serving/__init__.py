"""`wayside serve`: episodes over HTTP and WebSocket, by the OpenEnv protocol."""
