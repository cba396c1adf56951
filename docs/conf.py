"""The manual's site. Its source is the whole repository, so links work there and on the site alike.

python run.py sphinx-build -W -c docs . site
"""

from numpydoc.xref import DEFAULT_LINKS

import lsirm_pymc

project = "lsirm_pymc"
release = lsirm_pymc.__version__
root_doc = "docs/index"
include_patterns = ["CHANGELOG.md", "docs/**", "models/*.md", "notebooks/*.ipynb"]
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc"]

myst_enable_extensions = ["dollarmath", "deflist"]
myst_heading_anchors = 3
nb_execution_mode = "off"  # notebooks are stored with their output, and the tests run them
highlight_language = "text"

default_role = "py:obj"
autodoc_typehints = "none"
autosummary_generate = False
add_module_names = False
numpydoc_show_class_members = False
numpydoc_xref_param_type = True
numpydoc_xref_ignore = "all"  # but for the package's own types
# numpydoc would link common types to the manuals of Python and NumPy.
numpydoc_xref_aliases = {name: name for name in DEFAULT_LINKS} | {
    name: f":class:`~lsirm_pymc.{name}`" for name in lsirm_pymc.__all__ if name[0].isupper()
}

html_theme = "pydata_sphinx_theme"
html_title = "lsirm_pymc"
html_theme_options = {
    "header_links_before_dropdown": 7,
    "navigation_with_keys": False,
    "footer_start": [],
    "footer_end": [],
}
html_context = {"default_mode": "light"}
html_show_sourcelink = False
html_static_path = ["site/static"]
html_css_files = ["manual.css"]
html_extra_path = ["site/index.html"]
