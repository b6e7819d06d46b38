"""Sphinx's settings. `make docs` builds the site, and fails on any warning."""

project = html_title = "jaxmdp"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3

default_role = "literal"  # Docstrings mark code with single backticks.
autodoc_default_options = {"members": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"
