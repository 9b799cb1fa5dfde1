"""What runs kernels: the cache of compiled code, the threads, and facts about the processor."""
