"""`jaxmdp imitate`."""
