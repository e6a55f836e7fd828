"""TensorFlow Lite Micro: its kernels, its memory planner, and the arena that they need."""
