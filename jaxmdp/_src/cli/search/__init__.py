"""`jaxmdp search`."""
