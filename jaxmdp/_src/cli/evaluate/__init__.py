"""`jaxmdp evaluate` and `jaxmdp select`."""
