"""ropewalk.nn against Liger, torch.compile and the unpatched model."""
