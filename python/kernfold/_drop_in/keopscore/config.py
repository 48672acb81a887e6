"""keopscore.config, on which programs assign attributes such as use_cuda."""
