"""The AWS back end: adapters for the engine's ports, the four functions, and deployment."""
