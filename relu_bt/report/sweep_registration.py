"""Importing this gives sweeps and walk-forward tests their terminal, JSON and HTML views."""

from relu_bt.report import sweep_view, walk_forward_view
from relu_bt.report.document import document_of
from relu_bt.report.page import page_of
from relu_bt.report.terminal import brief_of

for view in (sweep_view, walk_forward_view):
    brief_of.register(view.brief)
    document_of.register(view.document)
    page_of.register(view.page)
