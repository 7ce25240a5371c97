"""Computing each shared token once: packing, attention, the forward pass and generation."""
