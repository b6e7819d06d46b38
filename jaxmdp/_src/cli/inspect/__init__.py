"""`jaxmdp inspect`."""
