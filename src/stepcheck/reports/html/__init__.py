"""Pages and the HTML report, from one set of templates."""
