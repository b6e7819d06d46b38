"""The implementation, one folder a layer. Nothing here is public."""
