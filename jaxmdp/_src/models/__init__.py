"""Models, policies, chain structure and status codes."""
