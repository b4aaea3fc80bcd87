"""What the prologue adds to a decode step: a CUDA graph of projections, prologues and attention."""
