project = "jaxops"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
autodoc_typehints = "none"
default_role = "code"
myst_heading_anchors = 3
