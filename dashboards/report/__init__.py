"""`sweep report`: the page as a file, and as a live one."""

from .live import LivePage
from .page import REPORT_MARK, render_report

__all__ = ["REPORT_MARK", "LivePage", "render_report"]
