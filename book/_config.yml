title: tilebook
author: The tilebook authors
only_build_toc_files: true
exclude_patterns: [_build, "**.ipynb_checkpoints"]
execute:
  execute_notebooks: cache
  timeout: 600
  stderr_output: error
parse:
  myst_enable_extensions: [amsmath, colon_fence, deflist, dollarmath, substitution]
sphinx:
  recursive_update: true
  local_extensions:
    downloads: _ext
    offline: _ext
    figures: _ext
    progress: _ext
    redirects: _ext
    search: _ext
    typenames: _ext
  extra_extensions:
    - sphinx.ext.autodoc
    - sphinx.ext.napoleon
  config:
    html_math_renderer: mathml
    html_show_copyright: false
    html_context: {default_mode: auto}
    html_theme_options:
      navbar_persistent: []  # or a second search box gets a header bar to itself
    myst_heading_anchors: 3
    nb_execution_raise_on_error: true
    nb_execution_show_tb: true
    nb_merge_streams: true
    nb_render_markdown_format: myst  # so that a cell can return a table
    default_role: code  # docstrings quote names with single backticks
    autodoc_member_order: bysource
    autodoc_typehints: description
    autodoc_typehints_description_target: documented
    napoleon_use_ivar: true
    # Annotations name types of other packages, whose inventories are online.
    nitpick_ignore_regex: [["py:(class|obj|data)", ".*"]]
