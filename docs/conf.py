"""The manual's Sphinx settings. The build needs no network, and shows the tutorials' stored outputs."""

from importlib import metadata

project = "sccomp-bayes"
author = "the sccomp-bayes developers"
copyright = f"2027, {author}"
release = metadata.version(project)

extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx_copybutton",
]
templates_path = ["_templates"]
exclude_patterns = ["_build", "_templates", "**/.ipynb_checkpoints"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "off"

default_role = "literal"
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented"
napoleon_custom_sections = ["Returns"]  # as prose: otherwise each of its lines is taken for a type
nitpicky = True
nitpick_ignore_regex = [("py:(class|data|obj)", ".*")]  # other libraries' types

html_theme = "furo"
html_title = f"{project} {release}"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
copybutton_exclude = ".linenos, .gp, .go"
