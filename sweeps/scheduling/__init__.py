"""The code that touches Ray: the cluster, and Ray Tune running trials on gangs."""

import os

from ..core.own_packages import import_own
from ..core.variables import hip_for_rocr

import_own("search_spaces", "search_spaces")  # a Ray worker has the user's folder first on its path
os.environ.update(hip_for_rocr(os.environ))  # before Ray is imported
