"""The code that touches Ray: the cluster, and Ray Tune placing trials on gangs."""
