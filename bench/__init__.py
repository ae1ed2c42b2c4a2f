"""Times Octile against PyTorch and Triton on one NVIDIA GPU. README.md has the method."""
