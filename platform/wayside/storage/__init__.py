"""What is stored, and where: paths, locks, run folders, checkpoints and TensorBoard events."""
