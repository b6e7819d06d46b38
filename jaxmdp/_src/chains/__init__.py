"""Each kind of model and of policy, as one kind of thing: a `Chain`."""
