"""The code that touches Ray: the cluster, and Ray Tune running trials on gangs."""

import os

from ..core.variables import hip_for_rocr

os.environ.update(hip_for_rocr(os.environ))  # before Ray is imported
