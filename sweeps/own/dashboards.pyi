from dashboards import *
from dashboards import report as report
