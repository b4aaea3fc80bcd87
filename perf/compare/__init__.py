"""Times ropewalk beside its peers: one process, the same tensors, one card."""
