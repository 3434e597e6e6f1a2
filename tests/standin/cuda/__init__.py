"""A stand-in for CUDA, on which PyTorch's real CUDA build runs with its real allocator.

Memory is only booked, in the NVML stand-in's state, and kernels do nothing. So it rehearses what
a program holds and how it fails, and says nothing about speed or about the real driver.
"""
