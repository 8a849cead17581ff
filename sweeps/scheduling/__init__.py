"""The code that touches Ray: the cluster, and Ray Tune running trials on gangs."""

from ..core.own_packages import import_own

import_own("search_spaces", "search_spaces")  # a Ray worker has the user's folder first on its path
