"""Training on several processes, through MPI."""
